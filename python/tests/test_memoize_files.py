"""A memoized result follows the files that its values name, and those that its call opens."""

import os
import shutil
import threading
import types
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from spillway._fingerprint.files import LARGEST_TREE
from support import computations, module_from

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def read_unseen(path):
    """As a library in C does, with no call that Python could hear of."""
    if not os.path.exists(path):
        return None
    with pa.OSFile(os.fsdecode(path)) as file:
        return file.read().decode()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "folder").mkdir()
    return folder


# How the file "folder/input" is found from the argument, and that argument.
WAYS = {
    "str": ("read(x)", lambda: os.path.abspath("folder/input")),
    "bytes": ("read(x)", lambda: b"folder/input"),
    "path": ("read(x)", lambda: Path("folder/input")),
    "nested": ("read(x[0].path)", lambda: [types.SimpleNamespace(path="folder/input")]),
    "constant": ("read('folder/input')", lambda: None),
    "global": ("read(PATH)", lambda: None),
    "environment": ("read(os.environ['INPUT'])", lambda: None),
    "in a directory": ("read(x + '/in' + 'put'[:])", lambda: "folder"),
    "opened": ("(p := Path(x + 'er', x[:0] + 'input')).exists() and p.read_text()", lambda: "fold"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_result_follows_its_file(store, folder, monkeypatch, way):
    expression, argument = WAYS[way]
    monkeypatch.setenv("INPUT", "folder/input")
    module = module_from(f"def f(x): return {expression}")
    vars(module).update(read=read_unseen, os=os, Path=Path, PATH="folder/input")
    cached, file = store.memoize(module.f), folder / "input"
    for text in ("one", "two", "longer"):
        times = file.stat() if file.exists() else None
        file.write_text(text)
        if times:
            os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))
        assert cached(argument()) == cached(argument()) == text
    assert (computations(store), len(store)) == (3, 1)
    file.unlink()
    assert not cached(argument())


def test_a_file_that_appears_or_lies_elsewhere(store, folder, monkeypatch):
    cached = store.memoize(read_unseen)
    assert cached("input") is None
    for place in (folder.parent, folder):
        (place / "input").write_text(place.name)
    assert cached("input") == folder.parent.name
    monkeypatch.chdir(folder)
    assert cached("input") == "folder"


def test_many_words_name_their_files_too(store, folder):
    words = [f"word{number}" for number in range(1000)]
    cached = store.memoize(lambda names: [*filter(None, map(read_unseen, names))])
    for count in range(3):
        Path(words[count]).write_text("text")
        assert cached(words) == cached(words) == ["text"] * (count + 1)
    assert computations(store) == 3


def test_only_what_is_named_counts_of_a_directory_that_holds_everything(store, folder):
    cached = store.memoize(lambda root: read_unseen(root / "input"))
    for text in ("one", "two"):
        Path("input").write_text(text)
        assert cached(folder.parent) == text
        Path(f"other-{text}").touch()
        assert cached(folder.parent) == text
    assert computations(store) == 2


@pytest.mark.parametrize("files", [2, LARGEST_TREE + 1])
def test_a_listing_follows_its_directory(store, folder, files):
    count = store.memoize(lambda: len([*Path().glob("fol*/*")]))
    by_name = store.memoize(lambda path: len(os.listdir(path)))
    for total in (files, files + 1):
        for number in range(total):
            (folder / str(number)).touch()
        assert [count(), count(), by_name(folder), by_name(folder)] == [total] * 4
    assert computations(store) == 4


def test_an_outer_result_follows_the_files_of_an_inner_hit(store, folder):
    inner = store.memoize(lambda stem: Path(stem + ".txt").read_text())
    outer = store.memoize(lambda stem: inner(stem).upper())
    for text in ("one", "two"):
        Path("input.txt").write_text(text)
        assert (inner("input"), outer("input")) == (text, text.upper())


def test_a_mapped_array_counts_by_its_file(store, folder):
    total = store.memoize(lambda array: int(array.sum()))
    for first in (0, 10):
        np.save("numbers.npy", np.arange(first, first + 4))
        mapped = np.load("numbers.npy", mmap_mode="r")
        assert [total(mapped[:2]), total(mapped[2:])] == [2 * first + 1, 2 * first + 5]


def test_its_own_logs_and_outputs_cause_no_miss(store, folder):
    @store.memoize
    def render(number, log, outputs):
        with open(log, "a") as file:
            file.write(f"{number}\n")
        (outputs / f"{number}.txt").write_text("picture")
        return number

    assert [render(number, "log", folder) for number in (1, 2, 1, 2)] == [1, 2, 1, 2]
    assert Path("log").read_text() == "1\n2\n"


def test_a_named_output_that_has_gone_is_made_again(store, folder):
    copy = store.memoize(lambda source, target: Path(target).write_text(Path(source).read_text()))
    Path("source").write_text("text")
    assert copy("source", "target") == copy("source", "target") == 4
    os.remove("target")
    copy("source", "target")
    assert (Path("target").read_text(), computations(store)) == ("text", 2)


def test_a_call_that_changes_its_input_is_made_every_time(store, folder):
    @store.memoize
    def bump(path):
        path.write_text(text := path.read_text() + "x")
        return text

    (path := Path("count")).touch()
    with pytest.warns(RuntimeWarning, match="'count' changed during the call"):
        assert [bump(path), bump(path)] == ["x", "xx"]


def test_a_file_that_another_changes_during_the_call(store, folder):
    @store.memoize(ignore="meanwhile")
    def read(path, meanwhile):
        text = read_unseen(path)
        (thread := threading.Thread(target=meanwhile)).start()
        thread.join()
        return text

    Path("input").write_text("old")
    Path("newer").write_text("new")
    with pytest.warns(RuntimeWarning, match="changed during the call"):
        assert read("input", lambda: shutil.copy("newer", "input")) == "old"
    assert read("input", int) == "new"
