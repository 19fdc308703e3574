"""Factorize a sparse table of ratings: predict, recommend and fill in."""
