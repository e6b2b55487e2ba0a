"""Joining, with JAX's runtime mocked. tests/cli/test_hosts.py has the real processes."""

import socket
from unittest import mock

import jax
import pytest
from jaxlib import _jax

from nearhop.errors import NearhopError
from nearhop.pool.hosts import join, pool_devices


@pytest.fixture
def initialize():
    with mock.patch("jax.distributed.initialize") as initialize:
        yield initialize


def test_an_explicit_coordinator_detects_nothing_and_binds_only_there(initialize, monkeypatch):
    monkeypatch.setattr(_jax, "make_gloo_tcp_collectives", gloo := mock.Mock())
    monkeypatch.setattr(jax, "devices", lambda: _jax.make_gloo_tcp_collectives())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        join(address, 2, 1, timeout=7)
        with pytest.raises(NearhopError, match="a port that is free"):
            join(address, 2, 0)
    initialize.assert_called_once_with(
        address,
        2,
        1,
        cluster_detection_method="deactivate",
        initialization_timeout=7,
        heartbeat_timeout_seconds=7,
        coordinator_bind_address=address,
    )
    gloo.assert_called_once_with(hostname="127.0.0.1")


def test_a_cluster_is_detected_only_when_asked_for(initialize):
    with pytest.raises(NearhopError, match="or a cluster"):
        join()
    initialize.assert_not_called()
    join(cluster="auto")
    assert initialize.call_args.kwargs["cluster_detection_method"] is None
    initialize.side_effect = KeyError("SLURM_JOB_ID")
    with pytest.raises(NearhopError, match=r"SLURM_JOB_ID.*the cluster's launcher"):
        join(cluster="slurm")


def test_too_few_devices_are_an_error():
    assert pool_devices(3) == jax.devices()[:3]
    with pytest.raises(NearhopError, match="needs 99 "):
        pool_devices(99)
