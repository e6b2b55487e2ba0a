"""`kernel="auto"` on a card follows that card's check."""

import json

import jax
import numpy as np
import pytest

import nearhop
from nearhop.kernels.backends import cuda, verdict
from nearhop.kernels.sweep import backends_used

CARD = "NVIDIA H100 80GB HBM3"


@pytest.fixture
def auto(monkeypatch, tmp_path):
    """The back end that "auto" takes on a machine with the given cards."""
    monkeypatch.setenv("NEARHOP_CACHE", str(tmp_path))
    jaxpr = jax.make_jaxpr(nearhop.aggregate)(nearhop.adjacency([0], [1], 2), np.ones(2))

    def choice(*cards):
        monkeypatch.setattr(cuda, "cards", lambda: list(cards))
        (backend,) = backends_used(jaxpr, "cuda")
        return backend

    return choice


@pytest.mark.parametrize(
    ("passed", "speedup", "backend"),
    [(True, 1.7, "jit"), (True, 0.8, "xla"), (False, 1.7, "xla"), (True, None, "xla")],
)
def test_auto_is_xla_until_the_check_has_passed_and_won(auto, passed, speedup, backend):
    assert auto(CARD) == "xla"
    verdict.record(CARD, passed, speedup)
    assert auto(CARD, CARD) == backend


def test_a_verdict_holds_for_its_own_card_alone(auto):
    verdict.record(CARD, True, 2.0)
    assert auto("Tesla T4") == auto(CARD, "Tesla T4") == auto() == "xla"


@pytest.mark.parametrize("change", [{"format": 2}, {"code": "older"}, {"speedup": "2"}, "{", "[]"])
def test_a_stale_or_damaged_verdict_counts_as_none(auto, change):
    path = verdict.record(CARD, True, 2.0)
    old = json.loads(path.read_text())
    path.write_text(change if isinstance(change, str) else json.dumps(old | change))
    assert auto(CARD) == "xla"
