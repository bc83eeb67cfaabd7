"""The module that PyTorch tasks run."""
