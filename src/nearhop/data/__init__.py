"""Readers, named data sets, the generated demo graph and the memory-mapped store."""
