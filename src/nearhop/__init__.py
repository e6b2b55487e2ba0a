"""Graph neural network training and inference in JAX, on generated kernels."""
