"""The kernel cache on disk."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from nearhop.kernels.codegen import native


def source(number=42):
    return f"define i32 @answer() {{ ret i32 {number} }}"


def answer(number=42):
    address = native.load(native.object_code(source(number), native.host()), "answer")
    return ctypes.CFUNCTYPE(ctypes.c_int)(address)()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NEARHOP_CACHE", str(tmp_path))
    return tmp_path / "kernels"


@pytest.fixture
def compilations(monkeypatch):
    seen, optimised = [], native.optimised
    monkeypatch.setattr(native, "optimised", lambda *args: seen.append(args) or optimised(*args))
    return seen


def test_code_is_compiled_once(compilations):
    assert [answer(1), answer(2), answer(1), answer(2)] == [1, 2, 1, 2]
    assert len(compilations) == 2


def test_another_processor_or_llvm_has_its_own_entry(folder, monkeypatch):
    for processor in native.host(), replace(native.host(), features=""):
        native.object_code(source(), processor)
    monkeypatch.setattr(native.llvm, "llvm_version_info", (99, 0, 0))
    native.object_code(source(), native.host())
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda good: good[:-9], lambda good: good.replace(b"\x2a", b"\x2b")],
    ids=["emptied", "truncated", "altered"],
)
def test_a_damaged_entry_is_replaced(folder, compilations, damage):
    answer()
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert answer() == answer() == 42
    assert len(compilations) == 2


def test_a_read_only_cache_is_still_read(folder, compilations):
    answer(1)
    folder.chmod(0o500)
    if os.access(folder, os.W_OK):
        pytest.skip("this user can write anywhere")
    assert [answer(1), answer(2)] == [1, 2] and len(compilations) == 2


def test_a_cache_that_cannot_be_written(folder):
    folder.write_text("a file where the folder should be")
    assert answer() == 42
    folder.unlink()
    (folder / native.fingerprint(source(), native.host())).mkdir(parents=True)
    assert answer() == 42 and len(list(folder.iterdir())) == 1


def test_parallel_writers_leave_whole_entries(folder, compilations):
    numbers = [number for number in range(10) for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(answer, numbers)) == numbers
    compilations.clear()
    assert list(map(answer, range(10))) == list(range(10))
    assert not compilations and len(list(folder.iterdir())) == 10
