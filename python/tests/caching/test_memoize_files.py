"""A memoized result follows the files that its values name, and those that its call opens."""

import contextlib
import functools
import importlib
import logging
import os
import pickle
import shutil
import sqlite3
import sys
import tempfile
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from os.path import expanduser
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from spillway import _native
from spillway._fingerprint import Walk, files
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


def closed(path):
    with open(path) as file:
        return file


# How the file "folder/input" is found from the argument, and that argument.
WAYS = {
    "str": ("read(x)", lambda: os.path.abspath("folder/input")),
    "bytes": ("read(x)", lambda: b"folder/input"),
    "path": ("read(x)", lambda: Path("folder/input")),
    "nested": ("read(x[0].path)", lambda: [types.SimpleNamespace(path="folder/input")]),
    "NumPy string": ("read(x)", lambda: np.str_("folder/input")),
    "URI": ("read(x[7:].replace('%69', 'i'))", lambda: Path.cwd().as_uri() + "/folder/%69nput"),
    "directory entry": ("read(x.path)", functools.cache(lambda: [*os.scandir("folder")].pop())),
    "closed file": ("read(x.name)", functools.cache(lambda: closed("folder/input"))),
    "quoted": ("read(x.split(chr(39))[1])", lambda: "select * from 'folder/input'"),
    "constant": ("read('folder/input')", lambda: None),
    "global": ("read(PATH)", lambda: None),
    "environment": ("read(os.environ['INPUT'])", lambda: None),
    "in a directory": ("read(x + '/in' + 'put'[:])", lambda: "folder"),
    "home": ("read(os.path.expanduser(x))", lambda: "~/folder/input"),
    "pattern": ("read(x.format('input'))", lambda: "folder/{}"),
    "f-string": ("read(f'folder/in{x}')", lambda: "put"),
    "opened by a thread": (
        "(p := Path(x + 'er', x[:0] + 'input')).exists() and Pool().submit(p.read_text).result()",
        lambda: "fold",
    ),
    "opened": ("(p := Path(x + 'er', x[:0] + 'input')).exists() and p.read_text()", lambda: "fold"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_result_follows_its_file(store, folder, monkeypatch, way):
    expression, argument = WAYS[way]
    monkeypatch.setenv("INPUT", "folder/input")
    monkeypatch.setenv("HOME", str(folder.parent))
    module = module_from(f"def f(x): return {expression}")
    module.Pool = ThreadPoolExecutor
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


# How the file "input.csv" is found where everything lies, and from what.
WAYS_AMONG_ALL = {
    "f-string": ("f'{x}.csv'", "input"),
    "longer ending": ("x + '_1.csv'", "input"),
    "other ending": ("Path(x).with_suffix('.csv')", "input.json"),
    "pattern": ("glob.glob(x)[0]", "*t.csv"),
    "pattern in a directory": ("glob.glob(x)[0]", "./in*t.csv"),
    "long query": ("x.split(chr(39))[1]", f"select {'column, ' * 40} from 'input.csv'"),
}


@pytest.mark.parametrize("way", WAYS_AMONG_ALL)
def test_a_result_follows_a_file_whose_name_is_made_of_a_value(store, folder, way):
    expression, argument = WAYS_AMONG_ALL[way]
    module = module_from(f"import glob\ndef f(x): return read({expression})")
    vars(module).update(read=read_unseen, Path=Path)
    cached = store.memoize(module.f)
    for text in ("one", "two"):
        for name in ("input.csv", "input_1.csv"):
            Path(name).write_text(text)
        assert cached(argument) == cached(argument) == text
    assert computations(store) == 2


def test_a_result_follows_a_file_beside_the_code(store, folder):
    module = module_from("def f(): return read(Path(__file__).parent / 'input')")
    (source := folder / "job.py").touch()
    vars(module).update(read=read_unseen, Path=Path, __file__=str(source))
    cached = store.memoize(module.f)
    for text in ("one", "two"):
        (folder / "input").write_text(text)
        assert cached() == text
        (folder / f"other-{text}").touch()
        assert cached() == text
    assert computations(store) == 2


def polars():
    return pytest.importorskip("polars")


def views(names):
    if not hasattr(pa, "string_view"):
        pytest.skip("this pyarrow has no view types")
    return pa.array(names, pa.string_view())


# How some strings are held, and how the last is taken out again.
COLUMNS = {
    "NumPy": (np.array, "x[-1]"),
    "NumPy bytes": (lambda names: np.array([*map(os.fsencode, names)]), "x[-1]"),
    "NumPy strided": (lambda names: np.array([names, names], ">U999").T[:, 0], "x[-1]"),
    "NumPy masked": (np.ma.array, "x[-1]"),
    "NumPy records": (lambda names: np.rec.fromarrays([range(len(names)), names]), "x[-1][1]"),
    "Arrow": (lambda names: pa.array([None, "", *names, "more"])[1:-1], "x[-1].as_py()"),
    "Arrow chunks": (lambda names: pa.chunked_array([["first"], names]), "x[-1].as_py()"),
    "Arrow views": (views, "x[-1].as_py()"),
    "Arrow dictionary": (lambda names: pa.array(names).dictionary_encode(), "x[-1].as_py()"),
    "Arrow nested": (lambda names: pa.table({"a": [{"b": names}]}), "x[0][0].as_py()['b'][-1]"),
    "pandas": (lambda names: pd.DataFrame({"a": names}, dtype="string[pyarrow]"), "x.iat[-1, 0]"),
    "pandas categories": (lambda names: pd.Series(names, dtype="category"), "x.iat[-1]"),
    "Polars": (lambda names: polars().DataFrame({"a": [None, *names], "b": 1}), "x[-1, 0]"),
    "Polars lists": (lambda names: polars().Series([names]), "x[0][-1]"),
    "Polars categories": (lambda names: polars().Series(names).cast(polars().Categorical), "x[-1]"),
}


@pytest.mark.parametrize("column", COLUMNS)
def test_a_result_follows_a_file_that_a_column_names(store, folder, monkeypatch, column):
    make, last = COLUMNS[column]
    monkeypatch.setenv("HOME", str(folder))
    module = module_from(f"def f(x, root): return read(os.path.join(root, expand({last})))")
    vars(module).update(read=read_unseen, os=os, expand=lambda x: expanduser(os.fsdecode(x)))
    cached = store.memoize(module.f)
    # The temporary directory holds everything, so nothing in it counts unless it is named.
    above = tempfile.gettempdir()
    names = "a", "é", "folder/input", "./b", "~/c", f"{folder}/d"
    for name, root in [*((name, "") for name in names), (f"{folder.relative_to(above)}/e", above)]:
        for text in ("one", "two"):
            Path(root, expanduser(name)).write_text(text)
            assert [cached(make(["other", "1/2", name]), root) for _ in range(2)] == [text] * 2
    assert computations(store) == 2 * (len(names) + 1)


@pytest.mark.parametrize("column", ["NumPy", "Arrow", "Polars"])
def test_the_ordinary_strings_of_a_column_are_not_looked_up(folder, monkeypatch, column):
    forms = "fo{}", "{}/01/2020", "/api/{}", "https://example.org/{}", "${}"
    strings = [form.format(number) for form in forms for number in range(1000)]
    (walk := Walk()).digests([COLUMNS[column][0]([*strings, "folder"])])
    asked = set()
    monkeypatch.setattr(files, "state_of", lambda path: asked.add(path) or _native.state_of(path))
    assert [*walk.named_files()] == ["folder"]
    assert asked.isdisjoint(strings)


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


@pytest.mark.parametrize("entries", [2, files.LARGEST_TREE + 1])
def test_a_listing_follows_its_directory(store, folder, entries):
    count = store.memoize(lambda: len([*Path().glob("fol*/*")]))
    by_name = store.memoize(lambda path: len(os.listdir(path)))
    for total in (entries, entries + 1):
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


def test_a_log_that_the_settings_name_causes_no_miss(store, folder):
    logger = logging.Logger("steps")
    step = store.memoize(lambda settings: logger.warning("a step"))
    with contextlib.closing(logging.FileHandler("folder/log")) as handler:
        logger.addHandler(handler)
        for _ in range(2):
            step({"log": "folder/log", "outputs": "folder"})
            logger.warning("between steps")
    assert Path("folder/log").read_text().count("a step") == 1


def test_a_temporary_file_is_no_input(store):
    @store.memoize
    def convert():
        with tempfile.TemporaryDirectory() as scratch:
            pa.OSFile(f"{scratch}/made", "w").close()
            return Path(scratch, "made").read_text()

    assert (convert(), convert(), computations(store)) == ("", "", 1)


def test_a_file_that_the_first_call_fetched_is_an_input(store, folder):
    @store.memoize
    def load(stem):
        if not (path := Path(stem + ".txt")).exists():
            path.write_text("fetched")
        return path.read_text()

    assert (load("a"), load("a"), computations(store)) == ("fetched", "fetched", 1)
    Path("a.txt").write_text("edited")
    assert load("a") == "edited"


@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_result_follows_a_database_that_the_call_opens(store, folder, journal):
    @store.memoize
    def read(stem):
        with contextlib.closing(sqlite3.connect(stem + ".db")) as reader:
            return reader.execute("select k from t").fetchone()[0]

    with contextlib.closing(sqlite3.connect("a.db")) as writer:
        writer.executescript(f"pragma journal_mode = {journal}; create table t as select 0 as k")
        for number in (1, 2):
            writer.executescript("update t set k = k + 1")
            assert read("a") == read("a") == number
    assert computations(store) == 2


def test_a_lazy_frame_counts_with_its_file(store, folder):
    pl = pytest.importorskip("polars")
    total = store.memoize(lambda frame: frame.sum().collect().item())
    for number in (1, 2):
        for name in "abcde":
            pl.DataFrame({"k": [number]}).write_parquet(folder / name)
        assert total(pl.scan_parquet(folder / "a")) == number
        with pytest.warns(RuntimeWarning, match="which files"):
            assert total(pl.scan_parquet([*folder.iterdir()])) == 5 * number


@pytest.mark.parametrize(
    "find",
    [
        lambda name: importlib.import_module(name).answer,
        lambda name: pickle.loads(b"c%s\nanswer\n." % name.encode()),
    ],
)
def test_a_result_follows_code_that_is_found_as_the_call_runs(store, folder, monkeypatch, find):
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    cached = store.memoize(lambda name: find(name)())
    for number in (1, 22):
        (folder / "plugin.py").write_text(f"def answer(): return {number}")
        assert cached("plugin") == cached("plugin") == number
        del sys.modules["plugin"]
    assert computations(store) == 2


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
