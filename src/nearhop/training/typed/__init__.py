"""Training on a typed graph: its features and blocks, whole, pruned, sampled or pooled."""

from nearhop.training.typed.ways import typed_outputs, typed_training

__all__ = ["typed_outputs", "typed_training"]
