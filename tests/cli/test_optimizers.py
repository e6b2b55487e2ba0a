"""Updates against arithmetic done by hand."""

from dataclasses import replace

import numpy as np
import pytest

from nearhop.cli.optimizers import OptimizerConfig, build_optimizer

SGD = OptimizerConfig(
    "optax.sgd", {}, lr=0.1, schedule="constant", warmup=0, clip=None, l2=0.0, l2_modules=None
)
PARAMS = {"conv_0": {"kernel": np.float32(2)}, "conv_1": {"kernel": np.float32(-10)}}
GRADIENT = {"conv_0": {"kernel": np.float32(3)}, "conv_1": {"kernel": np.float32(4)}}


def updates(steps=1, **changes):
    optimizer = build_optimizer(replace(SGD, **changes), steps)
    state, rows = optimizer.init(PARAMS), []
    for _ in range(steps):
        update, state = optimizer.update(GRADIENT, state, PARAMS)
        rows.append([update[name]["kernel"] for name in PARAMS])
    return np.array(rows)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"l2": 0.5}, [-0.4, 0.1]),
        ({"l2": 0.5, "l2_modules": ["conv_0"]}, [-0.4, -0.4]),
        ({"clip": 1.0}, [-0.06, -0.08]),
        ({"clip": 1.0, "l2": 0.5}, [-0.16, 0.42]),
        # Adam's first step is the rate times the gradient's sign, which L2 turns round in conv_1.
        ({"_target_": "optax.adam", "l2": 0.5}, [-0.1, 0.1]),
        ({"_target_": "optax.adamw", "arguments": {"weight_decay": 0.5}}, [-0.2, 0.4]),
    ],
)
def test_first_update(changes, expected):
    np.testing.assert_allclose(updates(**changes)[0], expected, rtol=1e-4)


HALVING = {"init_value": 0.1, "transition_steps": 1, "decay_rate": 0.5}


@pytest.mark.parametrize(
    ("schedule", "warmup", "shares"),
    [
        ("constant", 0, [1, 1, 1, 1]),
        ("constant", 2, [1 / 3, 2 / 3, 1, 1]),
        ("linear", 0, [1, 0.75, 0.5, 0.25]),
        ("cosine", 1, [0.5, 1, 0.75, 0.25]),
        ({"_target_": "optax.exponential_decay", **HALVING}, 0, [1, 0.5, 0.25, 0.125]),
    ],
)
def test_rate_of_each_step(schedule, warmup, shares):
    steps = updates(4, schedule=schedule, warmup=warmup)
    np.testing.assert_allclose(steps[:, 0] / -0.3, shares, rtol=1e-5)
