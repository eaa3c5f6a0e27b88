"""Sequential kernels. Each has a plain PyTorch reference beside its fast version."""
