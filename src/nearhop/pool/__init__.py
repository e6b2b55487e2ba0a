"""The memory pool: a graph shared among devices, and reduced where it is stored."""
