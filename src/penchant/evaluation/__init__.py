"""Judging models: metrics, baselines, cross-validation and tuning."""
