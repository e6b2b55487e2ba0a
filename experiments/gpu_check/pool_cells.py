"""The stage that trains on a pool of all the cards, and compares the losses with the CPU's."""

from functools import cache, partial

import jax
import numpy as np
import optax

import nearhop
from gpu_check import report
from gpu_check.own_cells import compare_losses
from gpu_check.stage import Cells
from nearhop.data.demo import demo_graph
from nearhop.kernels.dense import generated_products
from nearhop.pool.settings import Pool
from nearhop.training.pooled import pooled_training
from nearhop.training.setup import Setup
from nearhop.training.tasks.posing import pose

RUNS = (("GCN", "auto"), ("GAT", "push"), ("SAGE", "pull"), ("GCN", "p3"))
EPOCHS = 5


def training(folder: str, tiny: bool) -> Cells:
    graph, optimizer, cards = demo_graph(), optax.sgd(0.2), jax.device_count()

    @cache
    def on_the_cpu(model: object) -> np.ndarray:
        with jax.default_device(jax.devices("cpu")[0]):
            result = nearhop.fit(model, graph, optimizer=optimizer, epochs=EPOCHS, kernel="xla")
        return np.array(result.losses)

    def compare(name: str, exchange: str, kernel: str) -> dict:
        model, _, task = pose(getattr(nearhop.nn, name)(graph.num_classes), graph, "node", None)
        setup, losses = Setup(model, task, optimizer, kernel=kernel), []
        # Not `fit`, which would make no pool of one card. `rows` needs no METIS.
        with generated_products(kernel != "xla"):
            trainer, state = pooled_training(setup, graph, Pool(cards, "rows", exchange))
        for _ in range(EPOCHS):
            state, loss = trainer.epoch(state)
            losses.append(float(loss))
        return compare_losses(np.array(losses), on_the_cpu(model))

    kernels = {report.GENERATED: "jit", report.XLA: "xla"}
    for name, exchange in RUNS[: 1 if tiny else None]:
        for cell, kernel in list(kernels.items())[: 1 if tiny else None]:
            row = f"{report.LOSSES}: {name}, a pool of {cards}, {exchange}"
            yield row, cell, partial(compare, name, exchange, kernel)
