"""Real processes, started as in docs/pool.md, which meet on the loopback address."""

import json
import os
import re
import socket
import subprocess
import sys

import numpy as np
import psutil
import pytest
from manual import commands

COMMAND = [sys.executable, "-m", "nearhop.cli"]
SPAWN, FIRST, SECOND, SLURM = (
    line for line in commands("pool") if re.search("spawn|pool.process|pool.cluster", line)
)
SETTINGS = "data.path=ring.npz kernel=xla prune=none model.hidden=4 train.epochs=3"


@pytest.fixture
def coordinator():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return f"127.0.0.1:{free.getsockname()[1]}"


@pytest.fixture
def start(workspace, coordinator):
    """Start process `number` of two, or with None leave its place to the environment."""
    started = []

    def run(number, line="", **env):
        example = re.sub(r" pool.coordinator=\S+", "", {0: FIRST, 1: SECOND, None: SLURM}[number])
        words = f"{example} {SETTINGS} pool.devices=2 pool.coordinator={coordinator} {line}".split()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = os.environ | {"no_grpc_proxy": "127.0.0.1"} | env
        started.append(subprocess.Popen([*COMMAND, *words], env=env, **pipes))
        return started[-1]

    yield run
    for process in started:
        process.kill()
        process.communicate()


def last_error(process):
    errors = process.communicate(timeout=200)[1]
    assert process.returncode == 1 and "Traceback" not in errors, errors
    return errors.splitlines()[-1]


def test_two_processes_agree_with_one_and_only_the_first_writes(nearhop, workspace):
    assert nearhop("prepare data.path=ring.npz out=store pool.devices=4").status == 0
    line = f"{SPAWN} {SETTINGS} data.path=store"
    done = subprocess.run([*COMMAND, *line.split()], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("saved in") == 1
    (folder,) = (workspace / "outputs").iterdir()
    pooled = json.loads((folder / "result.json").read_text())
    (alone,) = nearhop(f"train {SETTINGS}").results
    np.testing.assert_allclose(pooled["losses"], alone["losses"], rtol=1e-4)
    assert pooled["test_metric"] == alone["test_metric"]
    assert pooled["exchanged_bytes_per_epoch"] > 0


def test_a_killed_process_ends_the_other_which_listened_on_loopback_alone(start, coordinator):
    first, second = (start(number, "train.epochs=1000000") for number in (0, 1))
    assert any(line.startswith("epoch") for line in first.stdout), first.stderr.read()
    sockets = [c for p in (first, second) for c in psutil.Process(p.pid).net_connections()]
    listening = [c.laddr for c in sockets if c.status == psutil.CONN_LISTEN]
    assert len(listening) == 3  # the coordinator's, and each process's for its collectives
    assert {address.ip.removeprefix("::ffff:") for address in listening} == {"127.0.0.1"}
    first.kill()
    assert "another process of the pool has ended" in last_error(second)


def test_a_process_that_never_arrives_is_waited_for_only_so_long(start, workspace):
    assert "not every process arrived within pool.timeout=1" in last_error(
        start(0, "pool.timeout=1")
    )
    assert not (workspace / "outputs").exists()


def test_processes_of_a_slurm_job_refuse_different_settings_and_data(start, workspace, arrays):
    np.savez(workspace / "other.npz", **arrays | {"x": arrays["x"] + 1})
    job = {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1", "SLURM_NTASKS": "2"}
    processes = [
        start(None, line, SLURM_PROCID=rank, SLURM_LOCALID=rank, **job)
        for rank, line in (("0", ""), ("1", "seed=5 data.path=other.npz"))
    ]
    for process in processes:
        assert "differ in seed: 0, 5; the data's fingerprint" in last_error(process)
    assert not list(workspace.glob("outputs/*"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train pool.processes=2 pool.devices=2", "nearhop spawn N train"),
        ("train pool.coordinator=here", "HOST:PORT"),
        ("train pool.coordinator=127.0.0.1:1 pool.processes=2 pool.process=2", "from 0"),
        ("train pool.coordinator=127.0.0.1:1 pool.processes=2 pool.process=0", "multiple of 2"),
        ("train pool.devices=0", "pool.devices is 0"),
        ("train pool.exchange=fast", "auto, pull, push, p3"),
        ("spawn train", "nearhop spawn 2 train"),
        ("spawn 2 train pool.process=1", "leave it out"),
    ],
)
def test_mistakes_are_named(nearhop, line, message):
    outcome = nearhop(line)
    assert outcome.status == 1 and message in outcome.err
