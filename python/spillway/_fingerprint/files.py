"""The files that a result depends on: those that its values name, and those that its call opens."""

from __future__ import annotations

import contextlib
import fnmatch
import functools
import os
import re
import sys
import tempfile
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TypeAlias
from urllib.parse import unquote

from spillway import _native
from spillway._fingerprint.columns import Strings
from spillway._fingerprint.installed import users_files

State: TypeAlias = tuple[bool, int, int, int, int] | None  # None if there is no such file.
# With `...` for a log or a directory of outputs, whose state does not count.
States: TypeAlias = dict[str, Any]

LARGEST_TREE = 1000  # A directory with more entries below it counts only by its own time.
_LARGEST_LISTING = 10_000
_MOST_SEARCHED = 200
_CLOCK_TICK_NS = 10_000_000  # Two writes within one may leave a file with the same times.
_NO_FILES = ("/dev/", "/proc/", "/sys/")
_BOOKKEEPERS = ("importlib", "linecache", "spillway._fingerprint", "spillway._codec")
_WILDCARD = re.compile(r"[*?{]|%[0-9sd]")
_ENDING = re.compile(r"([_-][\w-]*)?(\.[a-zA-Z]\w*)+")
_QUOTED_NAME = re.compile(r"""['"]([^'"\s\0]+[./][^'"\s\0]+)['"]""")
_PATTERN_OF_FILES = re.compile(r"(?<![^\0])[^\0*]*\*[^\0/]*\.\w+(?![^\0])")

# The time of the last change also shows a file whose modification time was set back.
state_of = _native.state_of


def _seconds_until_stable(state: State) -> float:
    left = state[4] + _CLOCK_TICK_NS - time.time_ns() if state else 0
    return left / 1e9 if 0 < left <= _CLOCK_TICK_NS else 0


def _those_in(directory: str, words: Collection[str]) -> Iterable[str]:
    """Spares a system call for each of many words that name no file."""
    if len(words) < 2 or (entries := _entries(directory)) is None:
        return words
    return entries.intersection(words)


def _those_of(columns: Collection[Strings], directory: str, *others: str) -> list[str]:
    """Those that lead into the directory, or that begin with one of the other components."""
    entries = _entries(directory) if columns else None
    heads = () if entries is None else (*entries, ".", "..", *others)
    return [name for strings in columns for name in strings(heads)]


def _entries(directory: str) -> frozenset[str] | None:
    """None if there are too many, or they cannot be known."""
    if (state := state_of(directory)) is None:
        return None
    return (_list.__wrapped__ if _seconds_until_stable(state) else _list)(directory, state)


@functools.lru_cache(maxsize=32)
def _list(directory: str, _: State) -> frozenset[str] | None:
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry, _ in zip(entries, range(_LARGEST_LISTING), strict=False)]
    except OSError:
        return None
    return frozenset(names) if len(names) < _LARGEST_LISTING else None


def _meant_by(paths: Collection[str]) -> Iterator[str]:
    """With `~`, variables and URIs resolved. A pattern stands for the directory it looks in."""
    for path in paths:
        if path[0] in "~$":
            yield (path := os.path.expandvars(os.path.expanduser(path)))
        elif path.startswith("file:/"):
            yield (path := unquote(path.removeprefix("file:").removeprefix("//")))
        if wildcard := _WILDCARD.search(path):
            yield os.path.dirname(path[: wildcard.start()])


def endings_among(words: Iterable[str]) -> list[str]:
    """Such as the `.csv` of `f"{name}.csv"`."""
    return [*filter(_ENDING.fullmatch, words)]


def _made_of(strings: list[str], endings: Collection[str]) -> list[str]:
    """The names that they quote, as a query does, or match, or have with another ending."""
    # Many strings are data, and slow to search. The code's come first, and the arguments' last.
    is_many = len(strings) > 2 * _MOST_SEARCHED
    text = "\0".join(strings[:_MOST_SEARCHED] + strings[-_MOST_SEARCHED:] if is_many else strings)
    names = []
    if "'" in text or '"' in text:
        names += _QUOTED_NAME.findall(text)
        text = "\0".join([text, *names])
    # In a directory that holds everything, nothing else would show these.
    for pattern in _PATTERN_OF_FILES.findall(text) if "*" in text else ():
        directory, pattern = os.path.split(pattern)
        matches = fnmatch.filter(_entries(directory or ".") or (), pattern)
        names += [os.path.join(directory, match) for match in matches]
    if endings:
        stems = {*strings, *(string.rpartition(".")[0] for string in strings)} - {""}
        names += [stem + ending for ending in {*endings} for stem in stems]
    return names


def _around_sources(found: States) -> list[str]:
    """Code finds its data from `__file__`."""
    above = {os.path.dirname(name) for name in found if name.endswith(".py")}
    return [*{*above, *map(os.path.dirname, above)} - {"", "/"}] if len(above) <= 4 else []


def named_by(
    words: list[str], paths: list[str], columns: Collection[Strings], endings: Collection[str]
) -> States:
    """The files and directories that these strings name, alone or joined to such a directory."""
    if not (words or paths or columns):
        return {}
    if made := _made_of(words + paths, endings):
        words = words + [name for name in made if "/" not in name]
        paths = paths + [name for name in made if "/" in name]
    if columns:
        roots = (f"/{name}" for name in ("", ".", "..", *(_entries("/") or ())))
        paths = [*paths, *_those_of(columns, ".", "file:", *roots)]
    if not (candidates := [*_those_in(".", words), *(paths and (*paths, *_meant_by(paths)))]):
        return {}
    names = {name for name in candidates if name.strip("./")}  # Those alone are separators.
    found = {name: state for name in names if (state := state_of(name))}
    directories = [name for name, state in found.items() if state[0]]
    # Where many directories are named, so are their files.
    for directory in [*directories, *_around_sources(found)] if len(directories) <= 16 else ():
        relative = (path for path in (*paths, *_those_of(columns, directory)) if path[0] != "/")
        for name in (*_those_in(directory, words), *relative):
            if name.strip("./") and (state := state_of(path := os.path.join(directory, name))):
                found[path] = state
    return {path: state for path, state in found.items() if not path.startswith(_NO_FILES)}


def with_trees(named: States, largest: int = LARGEST_TREE) -> States:
    """Adds what lies below each directory, unless that is just where everything lies."""
    states = dict(named)
    for path in [path for path, state in named.items() if state[0]]:
        if _holds_everything(path):
            states[path] = ...
            continue
        below = [entry for entry, _ in zip(_below(path), range(largest + 1), strict=False)]
        if len(below) <= largest:
            states |= {entry: state_of(entry) for entry in below if entry not in states}
    logs = _logs()
    for path, state in states.items():
        if state and state is not ... and state[1] in logs and _is_file_of(path, logs[state[1]]):
            states[path] = ...
    return states


def _logs() -> dict[int, os.stat_result]:
    """The files that this process prints and logs to, by inode."""
    handlers = [handler() for handler in getattr(sys.modules.get("logging"), "_handlerList", ())]
    logs = {}
    for file in (1, 2, *(getattr(handler, "baseFilename", "") for handler in handlers)):
        with contextlib.suppress(OSError):
            status = os.stat(file)
            logs[status.st_ino] = status
    return logs


def _is_file_of(path: str, status: os.stat_result) -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.stat(path), status)
    return False


def _holds_everything(directory: str) -> bool:
    script = getattr(sys.modules.get("__main__"), "__file__", None) or "."
    inside = os.path.join(os.path.realpath(directory), "")
    places = (".", script, tempfile.gettempdir(), os.path.expanduser("~"))
    return any(f"{os.path.realpath(place)}/".startswith(inside) for place in places)


def _below(directory: str) -> Iterator[str]:
    try:
        with os.scandir(directory) as entries:
            for entry in entries:
                if not entry.name.startswith((".", "__pycache__", "blockmgr-")):
                    yield entry.path
                    if entry.is_dir(follow_symlinks=False):
                        yield from _below(entry.path)
    except OSError:
        return


def are_current(recorded: States, named: States) -> bool:
    """`named` has the states of now, and may have a file that was not there then."""
    return named.keys() <= recorded.keys() and all(
        state is ... or state == (named.get(path) or state_of(path))
        for path, state in recorded.items()
    )


class Watch:
    """Notes what a computation does with files through Python's own calls, while it is entered."""

    def __init__(self, states: States) -> None:
        self._states = dict(states)  # As each was first seen.
        self._read: set[str] = set()
        self._appended: set[str] = set()
        self._written: set[str] = set()
        self._read_back: set[str] = set()

    def __enter__(self) -> Watch:
        _listen()
        known = (state for state in self._states.values() if state is not ...)
        if pause := max(map(_seconds_until_stable, known), default=0):
            time.sleep(pause)
        self._older_threads = {*threading.enumerate()}
        self._token = _watches.set((*_watches.get(), self))
        _entered.add(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.discard(self)
        _watches.reset(self._token)

    def has_written(self) -> bool:
        return bool(self._appended or self._written)

    def without_outputs(self, states: States) -> States:
        """Also without what lies in a directory of outputs, unless that was read."""
        outputs = {*filter(self._is_output, {*states, *map(os.path.dirname, states)})}
        inputs = {*map(os.path.dirname, self._read)}
        places = {path for path in outputs if os.path.abspath(path) not in inputs}
        return {
            path: state
            for path, state in states.items()
            if path not in outputs and os.path.dirname(path) not in places
        }

    def _is_output(self, path: str) -> bool:
        """Whether it is a log, or a directory that was written to and not listed."""
        if not self.has_written():
            return False
        path = os.path.abspath(path)
        if path in self._read:
            return False
        if os.path.isdir(path):
            return path in map(os.path.dirname, self._written | self._appended)
        return path in self._appended and path not in self._written

    def outcome(self, named_now: Iterable[str]) -> tuple[States, str | None]:
        """What the result depends on, and a file that was changed after it may have been read."""
        states = dict.fromkeys(named_now) | self._states
        for path, before in states.items():
            if before is ... or self._is_output(path):
                states[path] = ...
            elif (now := state_of(path)) != before:
                if os.path.abspath(path) not in self._written - self._read:
                    return states, path
                states[path] = now
        # What it has written and left, as a download, the next call may just read.
        left = {path: state for path in [*self._read_back] if (state := state_of(path))}
        return {path: state for path, state in left.items() if not state[0]} | states, None

    def _note_read(self, path: str, state: Any) -> None:
        if self._has_made(whole := os.path.abspath(path)):
            self._read_back.add(path)
            return
        self._read.add(whole)
        if self._states.get(path, ...) is ...:
            self._states[path] = state

    def _has_made(self, path: str) -> bool:
        """The file, or a directory that it is in."""
        while self._written and path.strip("/"):
            if path in self._written:
                return True
            path = os.path.dirname(path)
        return False

    def _note_write(self, path: str, appends: bool) -> None:
        (self._appended if appends else self._written).add(os.path.abspath(path))


_watches: ContextVar[tuple[Watch, ...]] = ContextVar("watches", default=())
_entered: set[Watch] = set()


def _watches_of_readers() -> Collection[Watch]:
    """A thread does not inherit the context, so each that is newer than a watch may work for it."""
    if (watches := _watches.get()) or not _entered:
        return watches
    thread = threading.current_thread()
    return [watch for watch in _entered.copy() if thread not in watch._older_threads]


def pass_on(states: States) -> None:
    """The computations that a hit is part of depend on its files too."""
    for watch in _watches_of_readers():
        for path, state in states.items():
            if state is not ...:
                watch._note_read(path, state)


def read_modules(modules: Iterable[str]) -> None:
    """Code of the user's that is only found as a call runs counts by its file."""
    _read(users_files(modules))


def _read(paths: Iterable[str]) -> None:
    pass_on({path: state_of(path) for path in paths})


@functools.cache
def _listen() -> None:
    _native.hear_file_events(_hear)


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if not _watches_of_readers() or isinstance(arguments[0], int) or _is_bookkeeping():
        return
    if event == "pickle.find_class":
        read_modules(arguments[:1])
    elif event == "sqlite3.connect":
        database = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
        _read([database, f"{database}-wal"])
    else:
        _hear_of_file(event, arguments)


def _hear_of_file(event: str, arguments: tuple[Any, ...]) -> None:
    flags = arguments[2] if event == "open" else 0
    lists = event in ("os.listdir", "os.scandir")
    for argument in arguments[: 2 if event == "os.rename" else 1]:
        if (path := os.fsdecode("." if argument is None else argument)).startswith(_NO_FILES):
            continue
        creates = flags & (os.O_TRUNC | os.O_EXCL | os.O_DIRECTORY)
        if lists or (event == "open" and not flags & os.O_WRONLY and not creates):
            _read([path])
        elif event != "os.mkdir" or not os.path.exists(path):
            for watch in _watches.get():  # What another thread writes may be anyone's change.
                watch._note_write(path, bool(flags & os.O_APPEND))


def _is_bookkeeping() -> bool:
    """Imports, tracebacks and an inner call's key and result read files that are no input."""
    frame: Any = sys._getframe(2)
    while frame is not None:
        module = frame.f_globals.get("__name__") or ""
        if module.startswith(_BOOKKEEPERS):
            return True
        if module.startswith("spillway."):
            break
        frame = frame.f_back
    return False
