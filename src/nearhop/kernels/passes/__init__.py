"""Rewrites of a message's dataflow graph. Each is a pure function that keeps its results.

They run before the derivative is taken, so the backward pass and every back end gain from them.
The graph ends in a "reduce" node for each result; `fuse` then cuts it into its three stages.
"""

from nearhop.kernels.passes.distribute import distribute
from nearhop.kernels.passes.factor import factor
from nearhop.kernels.passes.hoist import hoist
from nearhop.kernels.passes.reorder import reorder
from nearhop.kernels.passes.simplify import simplify

PASSES = (simplify, factor, reorder, distribute, simplify, hoist)
