"""The CUDA back end: Triton kernels, and batched PyTorch operations where Triton is unavailable."""
