"""Ratings, id vocabularies, readers and splits."""
