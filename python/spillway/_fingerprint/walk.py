"""One pass over some values, and over the code and the variables that they reach."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Collection, Iterable
from types import FunctionType
from typing import Any, NamedTuple

from spillway import _native
from spillway._fingerprint import columns, environ, files, parts
from spillway._fingerprint.program import (
    DEFINITIONS,
    READERS_OF_TREES,
    Program,
    Variable,
    library_label,
    values_of,
)

_MOST_CACHED = 256


class Walk:
    """Hashes values, and gathers on the way what their digests cannot say."""

    def __init__(self, ignore: Collection[str] = (), trusts_opaque: bool = False) -> None:
        """With `trusts_opaque`, an object that cannot be hashed counts only by its class."""
        self._trusts_opaque = trusts_opaque
        self._hasher = _native.Hasher()
        self._ignore = ignore
        self._reads_environment = False
        self._trees: list[Any] = []
        self._waiting: list[Variable] = []
        self._latest: Code | None = None  # Of those that later code may refer to.
        self._objects: list[tuple[Any, int]] = []  # With how many attributes each had.
        self._caches: list[tuple[dict[str, Any], int]] = []  # In which libraries keep more.
        # The strings that could name a file: those with no slash, and those with one.
        self.words, self.paths = self._hasher.words, self._hasher.paths
        self.columns: list[columns.Strings] = []  # More of both, in arrays and tables.
        self._endings: list[str] = []  # Of the names of files, from the code.
        self.reached: list[Code] = []
        self.variables: list[Variable] = []
        self.values: list[Any] = []  # Of those variables, as are the digests.
        self.variable_digests: list[bytes] = []
        self.random_generators: list[Any] = []
        self.parameters: list[Any] = []  # The tensors that gather gradients.
        self.opaque: list[type] = []  # The classes of the objects that match only themselves.

    def digests(self, values: Iterable[Any]) -> list[bytes]:
        """The code that these reach counts in them, and its variables in `variable_digests`."""
        digests = self._hasher.each(values, self._describe)
        if self._waiting:
            self._hash_variables()
        return digests

    def enter(self, code: Code) -> None:
        """The same for a function that the caller keeps hashed."""
        self._latest = code
        self._reach(code)
        self._hash_variables()

    def last_digests(self) -> list[bytes]:
        """Of what counts only if some of the code reads it, and so is known only at the end."""
        digests = self._environment() if self._reads_environment else []
        return digests + self._counts_of_queries() if self._trees else digests

    def _counts_of_queries(self) -> list[bytes]:
        names = {*self.words, *(name for code in self.reached for name in code.program.mentions)}
        readers = [name for name in READERS_OF_TREES if name in names]
        return self.digests([[getattr(tree, name)() for tree in self._trees for name in readers]])

    def _environment(self) -> list[bytes]:
        """The variables that any string names."""
        programs = [code.program for code in self.reached]
        words = {*self.words, *(key for program in programs for key in program.keys)}
        is_whole = any(program.lists_environment for program in programs)
        read = os.environ if is_whole else environ.named_by(words, self.paths)
        return self.digests([{name: os.environ.get(name) for name in sorted(read)}])

    def named_files(self) -> files.States:
        return files.named_by(self.words, self.paths, self.columns, self._endings)

    def filled_caches(self) -> dict[int, list[str]]:
        """The attributes that objects have since made on first use, by the ids of those."""
        entries = {id(it): [*it][count:] for it, count in self._caches if len(it) > count}
        return entries | {
            id(value): names
            for value, count in self._objects
            if (names := [n for n in [*parts.dict_of(value)][count:] if _is_cache(type(value), n)])
        }

    def _hash_variables(self) -> None:
        while self._waiting:
            variables, self._waiting = self._waiting, []
            if self._ignore:
                variables = [
                    variable for variable in variables if variable.name not in self._ignore
                ]
            values = values_of(variables)
            self.variables += variables
            self.values += values
            self.variable_digests += self._hasher.each(values, self._describe)

    def _reach(self, code: Code) -> None:
        self.reached.append(code)
        self._waiting += code.program.variables
        self._reads_environment |= code.program.reads_environment
        self.words += code.words
        self.paths += code.paths
        self._endings += code.endings

    def _describe(self, value: Any) -> tuple[str, Iterable[object]]:
        kind: Any = type(value)
        label, rule, note = _plan_for(kind)
        if rule is None:
            self._reads_environment |= id(value) in environ.READERS
            return self._label_of(value), ()
        if kind is parts.Opaque and self._trusts_opaque:
            return "", [value.kind]
        if note is not None:
            note(self, value)
        if kind.__dictoffset__:  # First, as it makes the dict of an object that had none yet.
            attributes = parts.dict_of(value)
            self._objects.append((value, len(attributes)))
            if label and type(cache := attributes.get("_cache")) is dict:
                self._caches.append((cache, len(cache)))
        found = parts.parts_by(rule, value)
        return (label, found) if label else ("", [kind, *found])

    def _label_of(self, definition: Any) -> str:
        """Each program leaves out what earlier ones have, so that shared code counts once."""
        earlier = self._latest.program if self._latest else None
        cached = self._latest.followers if self._latest else _firsts
        known = cached.get(id(definition))
        if known is None or not known.program.is_current():
            if label := (earlier and earlier.place_of(definition)) or _library_label(definition):
                return label
            known = Code(Program(definition, earlier=earlier))
            # A closure may well be made for one call, and hold much.
            if isinstance(definition, FunctionType) and definition.__closure__:
                self._reach(known)
                return known.digest
            if len(cached) >= _MOST_CACHED:
                cached.clear()
            cached[id(definition)] = known
        self._latest = known
        self._reach(known)
        return known.digest


class Code:
    """A program, with the digest of all in it that is constant."""

    def __init__(self, program: Program) -> None:
        self.program = program
        # What walks have met next, by the id of its entry, which it keeps alive.
        self.followers: dict[int, Code] = {}
        hasher = _native.Hasher()
        digests: list[bytes] = []
        while constants := program.take_constants():  # Describing them may add to the program.
            digests += hasher.each([constants], self._describe)
        self.digest = _native.digest(b"".join(digests)).hex()
        self.words = [*{*hasher.words} - program.keys]
        self.paths = [*{*hasher.paths} - program.keys, *program.patterns]
        self.endings = files.endings_among(self.words)

    def _describe(self, value: Any) -> tuple[str, Iterable[object]]:
        kind: Any = type(value)
        label, rule, _ = _plan_for(kind)
        if rule is None:
            return self.program.refer(value), ()
        if kind is parts.Opaque:  # What a library has made of the rest, as a validator.
            return "", ()
        try:
            return label or "", [kind, *parts.parts_by(rule, value)]
        except parts.UnhashableError:
            return "", ()


def _is_cache(kind: Any, name: str) -> bool:
    if _plan_for(kind).label and name.startswith("_"):
        return True
    return parts.is_cached_property(kind, name)


def _note_strings(find: Callable[[Any], list[columns.Strings]], walk: Walk, value: Any) -> None:
    walk.columns += find(value)


_NOTES: dict[tuple[str, str], Callable[[Walk, Any], object]] = {
    **{name: functools.partial(_note_strings, find) for name, find in columns.FINDERS.items()},
    ("os", "_Environ"): lambda walk, _: setattr(walk, "_reads_environment", True),
    **dict.fromkeys(
        [("sklearn", "BallTree"), ("sklearn", "KDTree")], lambda walk, it: walk._trees.append(it)
    ),
    ("spillway", "Opaque"): lambda walk, opaque: walk.opaque.append(opaque.kind),
    ("torch", "Tensor"): lambda walk, it: walk.parameters.extend([it] if it.requires_grad else []),
    **dict.fromkeys(
        [
            *(("random", "Random"), ("torch", "Generator")),
            *(("numpy", "Generator"), ("numpy", "BitGenerator")),
        ],
        lambda walk, generator: walk.random_generators.append(generator),
    ),
    ("numpy", "RandomState"): lambda walk, it: walk.random_generators.append(it._bit_generator),
}


class _Plan(NamedTuple):
    label: str | None  # None for a class of the user's, which is hashed as code.
    rule: parts.Rule | None  # None for a function, a class or a module.
    note: Callable[[Walk, Any], object] | None = None


@functools.lru_cache(maxsize=1024)
def _plan_for(kind: Any) -> _Plan:
    if issubclass(kind, DEFINITIONS):
        return _Plan(None, None)
    label = library_label(kind)
    note = next((_NOTES[name] for name in parts.lineage(kind) if name in _NOTES), None)
    return _Plan(label, parts.rule_for(kind, label is None), note)


_firsts: dict[int, Code] = {}  # The followers of no code.
_labels: dict[int, tuple[object, str]] = {}


def _library_label(definition: Any) -> str | None:
    if known := _labels.get(id(definition)):
        return known[1]
    if label := library_label(definition):
        _labels[id(definition)] = definition, label
    return label


def fingerprint(value: object) -> bytes:
    """16 bytes. Raises UnhashableError for a value that is used up as it is read."""
    walk = Walk()
    return _native.digest(b"".join(walk.digests([value]) + walk.variable_digests))
