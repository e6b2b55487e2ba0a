import hashlib
import os
import shutil

import pytest

import nearhop
from nearhop.data.download import Publication
from nearhop.data.named import PUBLISHED


@pytest.fixture
def served(local_server, planetoid_folder, tmp_path, monkeypatch):
    """The local server's folder for a named set "tiny"."""
    url, folder = local_server
    sha256 = {
        file.name: hashlib.sha256(file.read_bytes()).hexdigest()
        for file in sorted(planetoid_folder.iterdir())
    }
    monkeypatch.setitem(PUBLISHED, "tiny", Publication(f"{url}/{tmp_path.name}", sha256))
    monkeypatch.setenv("NEARHOP_MIRROR", f"{url}/{tmp_path.name}/")
    return shutil.copytree(planetoid_folder, folder / tmp_path.name)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


def test_a_set_is_downloaded_once(served, root, capsys, monkeypatch, assert_same_graph):
    monkeypatch.delenv("NEARHOP_MIRROR")  # The publisher of "tiny" is the local server.
    graph = nearhop.load("tiny", root=root)
    assert_same_graph(graph, nearhop.load(served))
    assert "100%" in capsys.readouterr().err
    assert sorted(os.listdir(root / "tiny")) == sorted(os.listdir(served))
    shutil.rmtree(served)
    assert_same_graph(nearhop.load("tiny", root=root), graph)


def test_a_failure_says_which_files_to_put_where(served, root, refused):
    (served / "ind.tiny.x").rename(served / "elsewhere")
    message = f"404.* get ind.tiny.x, ind.tiny.y from http://127.* put them in {root / 'tiny'}"
    refused(message, nearhop.load, "tiny", root=root)
    (served / "elsewhere").rename(served / "ind.tiny.x")
    assert nearhop.load("tiny", root=root).num_nodes == 7


def test_wrong_bytes_never_get_the_final_name(served, root, refused):
    os.truncate(served / "ind.tiny.allx", 20)
    refused("could not download ind.tiny.allx .*checksum", nearhop.load, "tiny", root=root)
    assert os.listdir(root / "tiny") == []


def test_a_damaged_file_is_named_and_kept(served, root, refused):
    shutil.copytree(served, root / "tiny")
    os.truncate(root / "tiny/ind.tiny.tx", 20)
    refused("ind.tiny.tx is truncated or damaged", nearhop.load, "tiny", root=root)
    assert (root / "tiny/ind.tiny.tx").stat().st_size == 20


def test_a_root_that_cannot_be_written(served, root, refused):
    root.write_text("a file")
    refused("could not download .*Not a directory", nearhop.load, "tiny", root=root)
