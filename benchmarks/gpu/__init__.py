"""Prediction on a GPU, beside CuPy and PyTorch. It needs both, and a card with 24 GB."""
