"""What shows only in a process of its own: the terminal, signals and the cache."""

import os
import platform
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import numpy as np
import pytest

from nearhop.cli.process import peak_memory_mb, reset_peak_memory

TRAIN = [sys.executable, "-m", "nearhop.cli", "train", "data=file", "data.path=ring.npz"]


def test_a_terminal_gets_a_bar_and_ctrl_c_ends_cleanly(workspace, request):
    reader, terminal = pty.openpty()
    # A suite started in the background ignores Ctrl-C, and the child would inherit that.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        [*TRAIN, "train.epochs=100000000"],
        stdout=terminal,
        stderr=subprocess.PIPE,
        env=os.environ | {"TERM": "xterm", "PYTHONIOENCODING": "utf-8"},
    ) as child:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while b"validation" not in shown and (more := os.read(reader, 4096)):
                shown += more
        child.send_signal(signal.SIGINT)
        with suppress(OSError):
            while os.read(reader, 4096):
                pass
        assert (child.stderr.read(), child.wait()) == (b"nearhop: interrupted\n", 130)
    os.close(reader)
    assert "━" in shown.decode(errors="ignore")
    assert len(list(workspace.glob("outputs/*/checkpoints/epoch-*"))) == 1


def test_the_compilation_cache_is_filled_and_is_harmless_when_damaged(workspace):
    environment = os.environ | {"NEARHOP_CACHE": str(workspace / "cache")}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)

    def losses():
        done = subprocess.run(
            [*TRAIN, "train.epochs=3"], env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stderr) == (0, "")
        return [line for line in done.stdout.splitlines() if line.startswith("epoch")]

    fresh = losses()
    entries = sorted((workspace / "cache/xla").iterdir())
    assert len(fresh) == 3 and len(entries) > 1
    entries[0].write_bytes(entries[0].read_bytes()[:50])
    assert losses() == fresh


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can reset its high-water mark")
def test_peak_memory_forgets_an_earlier_run():
    reset_peak_memory()
    np.ones(300 * 2**20, np.uint8)
    earlier = peak_memory_mb()
    reset_peak_memory()
    assert peak_memory_mb() < earlier - 200


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the command tunes only glibc")
def test_freed_memory_is_given_back_in_set_up_and_kept_afterwards():
    script = """
import numpy, psutil
from nearhop.cli.process import giving_back_memory, keep_freed_memory

def kept_mb():
    before = psutil.Process().memory_info().rss
    numpy.ones(100 * 2**20, numpy.uint8)
    return (psutil.Process().memory_info().rss - before) / 2**20

keep_freed_memory()
with giving_back_memory():
    assert kept_mb() < 20
assert kept_mb() > 80
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_help_and_config_errors_do_not_import_jax(workspace):
    script = (
        "import sys; from nearhop.cli.main import main;"
        "assert [main(['train', word]) for word in ('--help', 'model.hidden=0')] == [0, 1];"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
