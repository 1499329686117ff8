"""What a function's code does with the names that it has from outside."""

from __future__ import annotations

import dis
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from types import CodeType
from typing import NamedTuple

# All that decides what code does. Its file and its line numbers do not.
_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_cellvars", "co_flags"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_exceptiontable"),
)
_LOADS_OF_GLOBALS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
_LOADS_OF_CELLS = {"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
_ASSIGNMENTS = {"STORE_GLOBAL", "DELETE_GLOBAL", "STORE_DEREF", "DELETE_DEREF"}
_ATTRIBUTES = {"LOAD_ATTR", "LOAD_METHOD"}
# How far below its target each of these leaves the stack: a store also takes the value.
_CHANGES_IN_PLACE = {"STORE_ATTR": -1, "STORE_SUBSCR": -1, "DELETE_ATTR": 0, "DELETE_SUBSCR": 0}
# How deep each reaches, unless its argument says. One comes before the store of `x.y += z`.
_SWAPS = {"SWAP": 0, "ROT_N": 0, "ROT_TWO": 2, "ROT_THREE": 3, "ROT_FOUR": 4}
# By catching one of these, code learns from a change what the container held.
_REFUSALS = {"KeyError", "IndexError", "LookupError", "Full", "QueueFull"}
_CALLS = ("CALL", "CALL_METHOD", "CALL_FUNCTION", "CALL_KW", "CALL_FUNCTION_KW", "CALL_FUNCTION_EX")
_TAKERS_OF_ALL = {*_CALLS, "PRECALL", "GET_ITER", "DICT_MERGE", "DICT_UPDATE", "RETURN_VALUE"}
# Libraries look `@name` and `from name` up among the variables of whoever runs a query.
_RUNNERS_OF_QUERIES = {"eval", "execute", "query", "sql"}
_VARIABLE_IN_QUERY = re.compile(r"(?:@|\b(?:from|join)\s+)(\w+)", re.IGNORECASE)
_NO_OPERATION = {"EXTENDED_ARG", "NOP"}
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class Use(NamedTuple):
    """One mention of a global or captured variable."""

    name: str
    captured: bool
    attributes: tuple[str, ...]  # As in `name.first.second`.
    kind: str  # "read", "assign", or "change" for `name[...] = `, `name.x += ` and the like.
    method: str | None = None  # The one that is called on it, or on a part of it.
    is_heeded: bool = True  # False if what comes of the change or the call is discarded.


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]


@dataclass(frozen=True)
class Summary:
    uses: tuple[Use, ...]
    imports: tuple[Import, ...]
    names: frozenset[str]  # Of its globals and attributes.
    keys: frozenset[str]  # The strings that stand between square brackets.
    patterns: frozenset[str]  # For each f-string that begins like a path, as `data/part-*`.
    lists_environment: bool  # It takes all of `os.environ`, and not one variable.


def code_parts(code: CodeType) -> list[object]:
    """Its names are joined, so that none is taken for a file's."""
    fields = [getattr(code, field, None) for field in _FIELDS if field != "co_consts"]
    return [f"\0{sys.implementation.cache_tag} {fields}", code.co_consts]


@functools.lru_cache(maxsize=4096)
def summarize(code: CodeType) -> Summary:
    """Of the code and of the functions and classes that are defined in it."""
    steps = [step for step in dis.get_instructions(code) if step.opname not in _NO_OPERATION]
    uses, imports, names = list(_uses(steps)), list(_imports(steps)), set(code.co_names)
    if names & _REFUSALS:
        uses = [use._replace(is_heeded=use.kind != "assign") for use in uses]
    keys = {
        step.argval
        for step, after in pairwise(steps)
        if isinstance(step.argval, str)
        and step.opname == "LOAD_CONST"
        and (after.opname.endswith("_SUBSCR") or after.argrepr == "[]")
    }
    patterns = {
        f"{step.argval}*"
        for at, step in enumerate(steps)
        if isinstance(step.argval, str)
        and "/" in step.argval
        and any(later.opname.startswith("FORMAT_") for later in steps[at + 2 : at + 5])
    }
    lists_environment = any(
        step.argval in ("environ", "environb")
        and step.opname != "LOAD_CONST"
        and (after.opname in _TAKERS_OF_ALL or after.argval in ("copy", "items", "keys", "values"))
        for step, after in pairwise(steps)
    )
    if names & _RUNNERS_OF_QUERIES:
        texts = " ".join(item for item in code.co_consts if isinstance(item, str))
        uses += [Use(name, False, (), "read") for name in _VARIABLE_IN_QUERY.findall(texts)]
    for inner in (summarize(item) for item in code.co_consts if isinstance(item, CodeType)):
        uses += inner.uses
        imports += inner.imports
        names |= inner.names
        keys |= inner.keys
        patterns |= inner.patterns
        lists_environment |= inner.lists_environment
    outer = (use for use in uses if not use.captured or use.name in code.co_freevars)
    return Summary(
        tuple(dict.fromkeys(outer)),
        tuple(imports),
        frozenset(names),
        frozenset(keys),
        frozenset(patterns),
        lists_environment,
    )


def passes_arguments_on(code: CodeType, callee: str) -> bool:
    """Whether it takes only `*arguments`, and calls `callee` only as `callee(*arguments)`."""
    if code.co_argcount or not code.co_flags & inspect.CO_VARARGS:
        return False
    arguments = code.co_varnames[code.co_kwonlyargcount]
    steps = [step for step in dis.get_instructions(code) if step.opname != "PUSH_NULL"]
    calls = [
        after.argval == arguments and last.opname in ("BUILD_MAP", "CALL_FUNCTION_EX")
        for step, after, last in zip(steps, steps[1:], steps[2:], strict=False)
        if (step.opname, step.argval) == ("LOAD_DEREF", callee) and after.opname not in _ATTRIBUTES
    ]
    is_assigned = any("STORE" in step.opname and arguments in step.argrepr for step in steps)
    return bool(calls) and all(calls) and not is_assigned


def _uses(steps: list[dis.Instruction]) -> Iterator[Use]:
    for at, step in enumerate(steps):
        if step.opname in _ASSIGNMENTS:
            yield Use(step.argval, step.opname.endswith("DEREF"), (), "assign", is_heeded=False)
        elif step.opname in _LOADS_OF_GLOBALS or step.opname in _LOADS_OF_CELLS:
            later = (steps[index] for index in range(at + 1, len(steps)))
            chain = takewhile(lambda load: load.opname in _ATTRIBUTES, later)
            attributes = tuple(load.argval for load in chain)
            yield Use(step.argval, step.opname in _LOADS_OF_CELLS, attributes, *_fate(steps, at))


def _fate(steps: list[dis.Instruction], start: int) -> tuple[str, str | None, bool]:
    """Follows a loaded value up the stack to the step that takes it. In doubt, it is read."""
    height, attribute = 0, None
    for at in range(start, len(steps)):
        step = steps[at]
        if step.opcode in _JUMPS or step.opname == "YIELD_VALUE":
            break
        if step.opname in _SWAPS and (_SWAPS[step.opname] or step.argval) > height:
            break  # Another value takes its place, as in `counts[KEY] += 1`.
        # One that is loaded from an argument has that and the callee below it.
        if step.opname in _ATTRIBUTES and height <= 2:
            attribute = step.argval
        height += dis.stack_effect(step.opcode, step.arg)
        if step.opname in _CALLS and height == 1:
            return "read", attribute, steps[at + 1].opname != "POP_TOP"
        if height > 0 and not step.opname.startswith("STORE_"):
            continue
        if (
            height <= 0
            and step.opname in _ASSIGNMENTS
            and (step.opname[-5:], step.argval)
            == (
                steps[start].opname[-5:],
                steps[start].argval,
            )
        ):
            return "assign", None, False  # As in `count += 1`, where it feeds only itself.
        augmented = height == 0 and steps[at - 1].opname in _SWAPS
        if step.opname in _CHANGES_IN_PLACE and (
            augmented or height == _CHANGES_IN_PLACE[step.opname]
        ):
            return "change", None, False
        break
    return "read", None, True


def _imports(steps: list[dis.Instruction]) -> Iterator[Import]:
    for at, step in enumerate(steps):
        if step.opname == "IMPORT_NAME":
            yield Import(step.argval, steps[at - 2].argval, steps[at - 1].argval or ())
