"""Graphs, and the protocol through which layers see them."""
