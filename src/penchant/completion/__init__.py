"""Filling the blanks of tables whose columns may be in different units."""
