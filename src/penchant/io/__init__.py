"""Files, frames and databases in; results out."""
