"""The local block: one operator, its derivative, its compiler and its back ends."""
