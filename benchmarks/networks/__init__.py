"""Reduced HSCNN-D and HSCNN-R, and whether a network can be exposure-invariant. Training needs PyTorch."""
