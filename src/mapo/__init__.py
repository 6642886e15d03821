"""Make CUDA kernels faster by fixing how they use memory, with no GPU needed."""
