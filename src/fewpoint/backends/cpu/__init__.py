"""The CPU back end: NumPy, and Numba kernels on the thread pool."""
