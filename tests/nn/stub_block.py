"""A block with no edges, whose receivers are a prefix of its senders and may be padding."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np


@dataclass
class Rows:
    sender_ids: np.ndarray
    receiver_mask: np.ndarray

    @classmethod
    def of(cls, ids):
        return cls(jnp.asarray(ids), np.ones(len(ids), bool))

    @property
    def num_senders(self):
        return len(self.sender_ids)

    @property
    def num_receivers(self):
        return len(self.receiver_mask)

    @property
    def receiver_ids(self):
        return self.sender_ids[: self.num_receivers]

    def mean_over_nodes(self, x):
        return x[self.receiver_mask].mean(axis=0)

    def count_nodes(self):
        return self.receiver_mask.sum()
