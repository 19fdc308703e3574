"""Offline evaluation: metrics, baselines, cross-validation and tuning."""
