import numpy as np
import pytest

from nearhop import NearhopError
from nearhop.cache import choice
from nearhop.cache.memory import Memory, device_memory

X = np.zeros((1000, 25), np.float32)


@pytest.mark.parametrize(
    ("settings", "free", "expected"),
    [
        (("auto", "auto", None, False), 200_000, ("device", "none", 0)),
        (("auto", "auto", None, False), 100_000, ("host", "hybrid", 460)),
        (("auto", "auto", None, True), 1000, ("store", "hybrid", 0)),
        (("auto", "none", 0.5, False), 200_000, ("host", "none", 0)),
        (("auto", "degree", None, True), 200_000, ("store", "degree", 100)),
        (("host", "auto", 0.25, True), 200_000, ("host", "hybrid", 250)),
    ],
)
def test_auto_follows_the_free_memory(monkeypatch, settings, free, expected):
    monkeypatch.setattr(choice, "device_memory", lambda: Memory(free, free))
    assert choice.choose(*settings, 1, X, 10) == expected


def test_the_hosts_memory_is_found():
    assert 0 < device_memory().free <= device_memory().total


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (("gpu", "auto", None, False, 1), "features is"),
        (("auto", "lru", None, False, 1), "cache is"),
        (("auto", "degree", 10, False, 1), "cache.fraction"),
        (("device", "reuse", None, False, 1), "nothing to cache"),
        (("store", "auto", None, False, 1), "nearhop prepare"),
        (("host", "auto", None, False, 2), "features=pool"),
    ],
)
def test_what_cannot_be_honoured_is_an_error(settings, cause):
    with pytest.raises(NearhopError, match=cause):
        choice.check_settings(*settings)
