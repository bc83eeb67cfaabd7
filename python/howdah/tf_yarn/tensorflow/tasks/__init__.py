"""The modules that TensorFlow tasks run."""
