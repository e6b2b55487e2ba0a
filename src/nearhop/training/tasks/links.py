"""Link prediction: the logit that two nodes are linked is the dot product of their outputs."""

import re
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from nearhop.data.store import Store
from nearhop.errors import NearhopError
from nearhop.graph.graph import Graph
from nearhop.graph.validation import check_count, check_graph
from nearhop.nn.hashing import hashed_key
from nearhop.training.task import Loss, Scores
from nearhop.training.tasks.link_split import split_links
from nearhop.training.tasks.metrics import of_ranking
from nearhop.training.tasks.pair_products import pair_products
from nearhop.training.tasks.scoring import check_matrix, check_metric, mean_loss, scores

_HITS = (20, 50, 100)


@dataclass(frozen=True)
class Links:
    """Learn which pairs of nodes have an edge, in either direction.

    Attributes:
        val, test: The shares of the links that are held out, and so carry no message.
        split_seed: Decides those links, and the unlinked pairs that they are ranked among.
        negatives: How many random nodes each training link is set against, drawn at every step.
        metric: What chooses the best epoch: "roc_auc", which "auto" means, "mrr" or "hits@K".
        embedding: The width of the learnt embeddings of a graph that has no features.
    """

    val: float = 0.05
    test: float = 0.1
    split_seed: int = 0
    negatives: int = 1
    metric: str = "auto"
    embedding: int = 64

    def __post_init__(self) -> None:
        shares = self.val, self.test
        if not all(isinstance(s, Real) and s >= 0 for s in shares) or sum(shares) >= 1:
            raise NearhopError(
                f"task.val and task.test are {self.val!r} and {self.test!r}; "
                "give shares of the links, from 0, that add up to less than 1"
            )
        check_count("split_seed", self.split_seed, least=0)
        check_count("task.negatives", self.negatives)
        check_count("task.embedding", self.embedding)
        if self.metric != "auto" and not re.fullmatch(r"hits@[1-9]\d*", str(self.metric)):
            check_metric(
                self.metric, ("roc_auc", "mrr", "hits@K with a number for K"), "a link task"
            )

    def on(self, graph: Any, loss: Loss | None = None) -> tuple[Graph, "LinkPrediction"]:
        """The graph without its held-out edges, and the task."""
        graph = graph.graph() if isinstance(graph, Store) else graph
        if not isinstance(graph, Graph):
            raise NearhopError("task=link needs one type of node and of edge; use task=node here")
        if graph.n_node is not None and len(graph.n_node) > 1:
            raise NearhopError("this is a batch of graphs; for task=link give one graph")
        check_graph(graph)
        split = split_links(graph, self.val, self.test, self.split_seed)
        parts = split.val, split.val_negatives, split.test, split.test_negatives
        note = (
            f"Held out {len(split.val):,} validation and {len(split.test):,} test links, from "
            f"seed {self.split_seed}. The other {len(split.train):,} are learnt, and "
            f"{split.graph.num_edges:,} edges carry messages."
        )
        return split.graph, LinkPrediction(
            train=split.train[:, [0] + [1] * (1 + self.negatives)],
            held_out=np.concatenate(parts),
            sizes=tuple(map(len, parts)),
            nodes=graph.num_nodes,
            row_loss=loss or logistic_loss,
            metric="roc_auc" if self.metric == "auto" else self.metric,
            notes=(note,),
        )


def logistic_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    """The binary cross-entropy, in which a link weighs as much as all its negatives together."""
    # XLA vectorises along the last axis, which must be the long one.
    return (jax.nn.softplus(-logits.T[0]) + jax.nn.softplus(logits.T[1:]).mean(axis=0)) / 2


@dataclass(frozen=True, eq=False)
class LinkPrediction:
    """A `Task` whose examples are a node, and then the others that it is scored with.

    Attributes:
        train: A link, and then a place for each of its negatives.
        held_out: The validation links, their negatives, and the same for the test, of `sizes`.
    """

    train: np.ndarray = field(repr=False)
    held_out: np.ndarray = field(repr=False)
    sizes: tuple[int, ...]
    nodes: int
    row_loss: Loss
    metric: str
    notes: tuple[str, ...]

    @property
    def variables(self) -> dict[str, Any]:
        return {}

    @property
    def has_validation(self) -> bool:
        return self.sizes[0] > 0

    @property
    def train_labels(self) -> np.ndarray:
        return np.eye(1, self.train.shape[1] - 1, dtype=np.float32).repeat(len(self.train), 0)

    def draw(self, nodes: jax.Array, examples: jax.Array, seed: Any, step: Any) -> jax.Array:
        """Put either end of a link first, and draw the negatives uniformly from the other nodes.

        Now and then a negative is a neighbour by chance.
        """
        # The model's own streams fold in numbers from 0 upwards, and never reach this one.
        key = jax.random.fold_in(hashed_key(seed), 2**32 - 1)
        key = jax.random.fold_in(key, step)

        def redrawn(row: jax.Array, example: jax.Array) -> jax.Array:
            bits = jax.random.bits(jax.random.fold_in(key, example), (len(row) - 1,), np.uint32)
            link = jnp.where(bits[0] & 1, row[1::-1], row[:2])
            others = (bits[1:] % (self.nodes - 1)).astype(row.dtype)
            return jnp.concatenate([link, others + (others >= link[0])])

        return jax.vmap(redrawn)(nodes, examples)

    def check_outputs(self, outputs: Any, rows: int) -> None:
        check_matrix(outputs, rows, 1, "number that describes it", wider=True)

    def read(self, outputs: jax.Array, rows: jax.Array) -> jax.Array:
        others = rows[:, 1:].T
        pairs = jnp.stack(jnp.broadcast_arrays(rows[:, 0], others), axis=2)
        return pair_products(outputs, pairs.reshape(-1, 2)).reshape(others.shape).T

    def loss(self, outputs: jax.Array, labels: jax.Array, live: Any = None) -> jax.Array:
        return mean_loss(self.row_loss(outputs, labels), len(labels), live, "link")

    def predict(self, outputs: jax.Array) -> jax.Array:
        return outputs[:, 0]

    def score(self, predictions: np.ndarray) -> Scores:
        parts = np.split(predictions, np.cumsum(self.sizes)[:-1])
        pairs = parts[:2], parts[2:]
        hits = sorted({*_HITS, *map(int, re.findall(r"@(\d+)", self.metric))})
        found = (of_ranking(real, false, hits) if len(real) else {} for real, false in pairs)
        return scores(self.metric, *found)
