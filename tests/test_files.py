import hashlib
import os
import shutil
import subprocess
import sys
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmrun import files
from fmrun.files import as_cell, atomic, cached, read_json, write_json

CONTENT = bytes(range(256)) * 8


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FMRUN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def build(draft):
    draft.write_bytes(CONTENT)


def never(path):
    raise AssertionError(f"{path} was needed")


def test_writers_whose_locks_are_local_keep_to_their_own_drafts(monkeypatch):
    monkeypatch.setattr(files, "FileLock", nullcontext)

    def overtaken(draft):
        with draft.open("wb", buffering=0) as file:
            file.write(CONTENT[:100])
            assert cached("a.bin", lambda other: other.write_bytes(b"other")).read_bytes() == b"other"
            file.write(CONTENT[100:])

    assert cached("a.bin", overtaken).read_bytes() == CONTENT


def test_a_writer_that_fails_leaves_anothers_draft(tmp_path):
    with atomic(tmp_path / "a.bin") as draft:
        build(draft)
        with pytest.raises(AssertionError), atomic(tmp_path / "a.bin") as other:
            never(other)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [CONTENT]


def test_only_abandoned_drafts_are_removed(tmp_path):
    die = """
import os, pathlib, sys, fmrun.files
with fmrun.files.atomic(pathlib.Path(sys.argv[1])) as draft:
    draft.touch()
    os._exit(1)
"""
    subprocess.run([sys.executable, "-c", die, tmp_path / "killed.bin"], check=False)
    (killed,) = tmp_path.iterdir()
    ours = killed.with_name(f".partial-{files.machine()}-{os.getpid()}-0-a.bin")
    elsewhere, stale = (killed.with_name(killed.name.replace(files.machine(), node)) for node in ("one", "two"))
    for draft in (ours, elsewhere, stale):
        draft.touch()
    os.utime(stale, (0, 0))
    write_json(tmp_path / "a.json", 1)
    assert set(tmp_path.iterdir()) == {ours, elsewhere, tmp_path / "a.json"}


@pytest.mark.parametrize("damaged", [CONTENT[:-1], b"", CONTENT[::-1]], ids=["cut", "empty", "overwritten"])
@pytest.mark.parametrize("always_checked", [0, 2**20])
def test_a_damaged_file_is_rebuilt(damaged, always_checked, monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES_ALWAYS_CHECKED", always_checked)
    path = cached("a.bin", build)
    path.write_bytes(damaged)
    os.utime(path, (1, 1))  # the clock may not have ticked since it was built
    assert cached("a.bin", build).read_bytes() == CONTENT == cached("a.bin", never).read_bytes()


@pytest.mark.parametrize("seal", [b"", b"[]", b"{}", b"\xff"])
def test_a_damaged_seal_vouches_for_nothing(cache, seal):
    cached("a.bin", lambda draft: draft.write_bytes(b"doubtful"))
    (cache / "a.bin.seal").write_bytes(seal)
    assert cached("a.bin", build).read_bytes() == CONTENT


def test_a_large_file_is_read_once_after_a_copy_and_then_trusted(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_BYTES_ALWAYS_CHECKED", 0)
    cached("a.bin", build)
    monkeypatch.setenv("FMRUN_CACHE", str(shutil.copytree(cache, tmp_path / "copy")))
    cached("a.bin", never)
    monkeypatch.setattr(files, "_checksum", never)
    assert cached("a.bin", never).read_bytes() == CONTENT


def test_published_weights_are_kept_if_they_match_their_name(cache):
    name = f"weights-{hashlib.sha256(CONTENT).hexdigest()[:8]}.pth"
    cache.mkdir()
    build(cache / name)
    cached(name, never)
    (cache / name).write_bytes(CONTENT[:9])
    assert cached(name, build).read_bytes() == CONTENT


def test_json_holds_a_path_that_isnt_utf8(tmp_path):
    write_json(tmp_path / "a.json", [os.fsdecode(b"caf\xe9"), "猫"])
    assert read_json(tmp_path / "a.json") == [os.fsdecode(b"caf\xe9"), "猫"]


@given(st.lists(st.text("'-=+@ 1.a", max_size=4), min_size=20))
def test_escaping_a_cell_can_be_undone(texts):
    assert [files.from_cell(as_cell(text)) for text in texts] == texts
