"""Numba kernels over a camera's thumbnail."""
