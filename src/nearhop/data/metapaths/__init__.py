"""Metapaths: naming them, building their subgraphs and instances, and keeping what was built."""
