"""Neighbour sampling: from a batch of seeds to a padded block for each layer."""

from nearhop.sampling.sampler import Hop, Sample, Sampler
from nearhop.sampling.settings import Neighbors
from nearhop.sampling.topology import Topology, topology

__all__ = ["Hop", "Neighbors", "Sample", "Sampler", "Topology", "topology"]
