"""Numba functions on arrays and scalars, and the threads that run them."""
