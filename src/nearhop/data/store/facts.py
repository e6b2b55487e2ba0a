"""What a store knows of each node's edges, in the form that blocks keep."""

import numpy as np

from nearhop.data.store.reading import Store
from nearhop.kernels.senders import Senders


def sender_facts(store: Store, offsets: np.ndarray) -> Senders:
    """An entry for each row. `offsets` are the store's."""
    loops = store.read("self_loops")
    ids = store.read("node_ids") if "node_ids" in store else np.arange(len(loops), dtype=np.int32)
    if "weights" in store:
        return Senders(ids, store.read("in_weight"), store.read("loop_weight"), loops > 0).checked()
    return Senders(ids, np.diff(offsets).astype(np.float32), loops.astype(np.float32), loops > 0)
