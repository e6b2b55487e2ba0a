import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from nearhop.data import atomic
from nearhop.data.atomic import atomic_file, atomic_folder


@pytest.fixture
def earlier(tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/old").write_text("old")
    return tmp_path / "out"


def fill(path, error=None, **options):
    with atomic_folder(path, **options) as folder:
        (folder / "new").write_text("new")
        if error:
            raise error


def test_a_file_is_replaced_only_at_the_end(tmp_path):
    out = tmp_path / "out.csv"
    out.write_text("old")
    mode = out.stat().st_mode
    with pytest.raises(KeyboardInterrupt), atomic_file(out) as new:
        new.write_text("half")
        raise KeyboardInterrupt
    with atomic_file(out) as new:
        new.write_text("new")
        assert out.read_text() == "old"
    assert (out.read_text(), out.stat().st_mode, os.listdir(tmp_path)) == ("new", mode, ["out.csv"])


@pytest.mark.parametrize("exchange", [True, False])
def test_a_folder_is_replaced_only_when_asked(earlier, refused, monkeypatch, exchange):
    if not exchange:
        monkeypatch.setattr(atomic, "_exchange", lambda *paths: False)
    refused("already exists", fill, earlier)
    full = OSError(errno.ENOSPC, "No space left on device")
    refused("cannot write .*out: No space left", fill, earlier, full, overwrite=True)
    assert os.listdir(earlier) == ["old"]
    fill(earlier, overwrite=True)
    assert (os.listdir(earlier), os.listdir(earlier.parent)) == (["new"], ["out"])


def test_neither_replaces_the_other_kind(earlier, refused):
    refused("not a folder", fill, earlier / "old", overwrite=True)
    refused("not a regular file", atomic_file(earlier).__enter__)


def test_a_link_is_followed(earlier, tmp_path):
    (tmp_path / "link").symlink_to(earlier)
    fill(tmp_path / "link", overwrite=True)
    assert (tmp_path / "link").is_symlink()
    assert os.listdir(earlier) == ["new"]


def test_a_live_writers_work_is_left_alone(tmp_path):
    with atomic_file(tmp_path / "out") as slow:
        slow.write_text("slow")
        with atomic_file(tmp_path / "out") as quick:
            quick.write_text("quick")
    assert (tmp_path / "out").read_text() == "slow"


KILLED_BETWEEN_RENAMES = """
import os, pathlib, signal, sys
from nearhop.data import atomic

rename = pathlib.Path.rename
atomic._exchange = lambda *paths: False
pathlib.Path.rename = lambda *paths: (rename(*paths), os.kill(os.getpid(), signal.SIGKILL))
with atomic.atomic_folder(sys.argv[1], overwrite=True):
    pass
"""


def test_a_folder_that_a_killed_writer_moved_aside_comes_back(earlier, refused):
    child = subprocess.run([sys.executable, "-c", KILLED_BETWEEN_RENAMES, earlier])
    assert (child.returncode, earlier.exists()) == (-signal.SIGKILL, False)
    refused("already exists", fill, earlier)
    assert (Path(earlier, "old").read_text(), os.listdir(earlier.parent)) == ("old", ["out"])
