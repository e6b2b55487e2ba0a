"""Check the generated kernels on a card, time them, and decide what `kernel="auto"` means there."""
