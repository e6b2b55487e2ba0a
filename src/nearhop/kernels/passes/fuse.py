"""Fuse all that is left on the edges into one loop."""

from dataclasses import dataclass, replace

from nearhop.kernels.dataflow import Dataflow, Node, walk


@dataclass(frozen=True)
class Stages:
    """A message in three stages: work on nodes, one loop over the edges, and work on receivers.

    Attributes:
        before: For each input of `loop`, the node that gives it.
        loop: The message that is left. With softmax, its first output is the logits.
        reductions: The "reduce" nodes that the loop's results are the values of.
        after: The final outputs, computed from those and from the receivers' inputs.
    """

    before: tuple[Node, ...]
    loop: Dataflow
    reductions: tuple[Node, ...]
    after: tuple[Node, ...]


def fuse(flow: Dataflow) -> Stages:
    reductions = [n for n in walk(flow.outputs, lambda n: n.op == "reduce") if n.op == "reduce"]
    messages = [*reductions[0].args[1:], *(node.args[0] for node in reductions)]
    inside: dict[Node, Node] = {}
    before, inputs = [], []
    for node in walk(messages, lambda n: n.op == "load"):
        if node.op in ("load", "input"):
            inside[node] = replace(
                node, op="input", args=(), params={"scope": node.params["scope"]}
            )
            before.append(node.args[0] if node.args else node)
            inputs.append(inside[node])
        else:
            inside[node] = replace(node, args=tuple(inside[arg] for arg in node.args))
    loop = Dataflow(tuple(inputs), tuple(inside[node] for node in messages))
    return Stages(tuple(before), loop, tuple(reductions), flow.outputs)
