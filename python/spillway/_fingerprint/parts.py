"""Takes an object apart: by a rule for its class, else as pickle would, else not at all."""

from __future__ import annotations

import contextlib
import copyreg
import functools
import gc
import inspect
import os
import re
import secrets
import sys
import weakref
from collections import OrderedDict
from collections.abc import (
    Callable,
    Collection,
    Iterable,
    Mapping,
    MutableMapping,
    MutableSequence,
    MutableSet,
)
from contextvars import ContextVar
from pickle import PickleBuffer
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any, TypeAlias

from spillway._fingerprint import bytecode, data
from spillway._fingerprint.installed import module_of, package_of, version_of

Rule: TypeAlias = Callable[[Any], Iterable[object]]

# How many objects that cannot be referred to weakly are kept alive, to be known again.
_MOST_KEPT = 64


class UnhashableError(Exception):
    """Not even the same object can be trusted to give the same result again."""


class Opaque:
    """Stands for an object that cannot be taken apart, and matches only itself."""

    __slots__ = ("kind", "token")

    def __init__(self, kind: type) -> None:
        self.kind = kind
        self.token = secrets.token_hex(16)


class StandIn:
    """Gives the results of something else, so its own state is no part of its meaning."""

    def stands_for(self) -> Iterable[object]:
        raise NotImplementedError


# Attributes that do not count for now, by the id of their object or of its dict of such.
hidden: ContextVar[Mapping[int, Collection[str]]] = ContextVar(
    "hidden", default=MappingProxyType({})
)

_opaque: dict[int, tuple[object, Opaque]] = {}  # With a weak reference, which removes it.
_kept: OrderedDict[int, tuple[object, Opaque]] = OrderedDict()


def _opaque_for(value: object) -> Opaque:
    key = id(value)
    if known := _opaque.get(key) or _kept.get(key):
        return known[1]
    try:
        reference = weakref.ref(value, lambda _: _opaque.pop(key, None))
    except TypeError:
        while len(_kept) >= _MOST_KEPT:
            _kept.popitem(last=False)
        return _kept.setdefault(key, (value, Opaque(type(value))))[1]
    return _opaque.setdefault(key, (reference, Opaque(type(value))))[1]


def dict_of(value: Any) -> dict[str, Any]:
    """Asks no `__getattr__`, which may do anything."""
    kind: Any = type(value)
    try:
        return kind.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except (AttributeError, ReferenceError):
        return {}


def _shown(value: object, attributes: Any) -> Any:
    if not (by_id := hidden.get()) or type(attributes) is not dict:
        return attributes
    return {
        name: _shown(item, item) if id(item) in by_id else item
        for name, item in attributes.items()
        if name not in by_id.get(id(value), ())
    }


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its dict and in its slots."""
    attributes: dict[str, Any] = _shown(value, dict(dict_of(value)))
    for base in type(value).__mro__:
        if "__slots__" in vars(base):
            for name, slot in vars(base).items():
                if isinstance(slot, MemberDescriptorType):
                    with contextlib.suppress(AttributeError):
                        attributes[name] = slot.__get__(value)
    return attributes


def attribute_parts(value: Any) -> list[object]:
    """The names are joined, so that none is taken for a file's."""
    attributes = attributes_of(value)
    return ["\0".join(["", *map(str, attributes)]), *attributes.values()]


def _opaque_parts(value: Any) -> list[object]:
    if hasattr(type(value), "__next__"):
        raise UnhashableError(f"a {type(value).__name__} is used up as it is read")
    functions = [held for held in gc.get_referents(value) if type(held) is FunctionType]
    parts = [_opaque_for(value), functions, *attribute_parts(value)]
    if isinstance(value, os.PathLike):
        parts.append(os.fspath(value))
    with contextlib.suppress(TypeError, ValueError, BufferError):
        parts.append(PickleBuffer(memoryview(value).cast("B")))
    return parts


def _pickle_parts(value: Any) -> list[object]:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    if isinstance(reduced, str):
        module, wrapped = module_of(value), getattr(value, "__wrapped__", None)
        if wrapped is None and not reduced.replace(".", "").isidentifier():
            return _opaque_parts(value)  # It could never be found by that name.
        return [f"\0{module}.{reduced} {version_of(module)}", wrapped]
    build, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    if isinstance(value, set | frozenset):
        arguments = set(value)
    return [build, arguments, _shown(value, state), list(items or ()), list(pairs or ())]


def parts_by(rule: Rule, value: Any) -> Iterable[object]:
    try:
        return rule(value)
    except (UnhashableError, RecursionError, MemoryError):
        raise
    except Exception as error:
        try:
            rule(value)
        except Exception:
            return _opaque_parts(value)
        raise error  # Not the value's fault, but a signal handler's.


def _nothing(_: object) -> tuple[()]:
    return ()


def _stream_parts(stream: Any) -> list[object]:
    """One that is only written is a log."""
    logs = (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)
    if any(stream is log for log in logs):
        return []
    if stream.closed:
        return [getattr(stream, "name", None)]
    if not stream.readable():
        return []
    if hasattr(stream, "getvalue"):
        return [stream.getvalue(), stream.tell()]
    status = os.fstat(stream.fileno())
    place = stream.tell(), status.st_ino, status.st_size, status.st_ctime_ns
    return [_opaque_for(stream), place]


def _method_parts(method: Any) -> list[object]:
    owner = method.__self__
    module = owner.__name__ if isinstance(owner, ModuleType) else module_of(type(owner))
    name = getattr(method, "__name__", "")
    # Or one that a library exports, as `random.random`.
    if (version := version_of(module)) and getattr(sys.modules.get(module), name, None) is method:
        return [f"\0{module}.{name} {version}"]
    return [getattr(method, "__func__", f"\0{name}"), owner]


def is_cached_property(kind: type, name: str) -> bool:
    return isinstance(inspect.getattr_static(kind, name, None), functools.cached_property)


def own_attributes_of_member(member: Any) -> dict[str, Any]:
    """Of an enumeration, which keeps its own notes in names such as `_inverted_`."""
    return {
        name: item
        for name, item in attributes_of(member).items()
        if not name[0] == name[-1] == "_" and not is_cached_property(type(member), name)
    }


def is_mutable(member: Any) -> bool:
    """Of an enumeration whose members are themselves lists or the like."""
    return isinstance(member, MutableMapping | MutableSequence | MutableSet)


def _member_parts(member: Any) -> list[object]:
    described = [f"\0{member._name_}", member._value_, own_attributes_of_member(member)]
    if not is_mutable(member):
        return described
    items = member.items() if isinstance(member, Mapping) else member
    return [*described, {*items} if isinstance(member, MutableSet) else [*items]]


def _pool_parts(pool: Any) -> list[object]:
    """How it prepares its workers."""
    return [getattr(pool, name, None) for name in ("_initializer", "_initargs")]


def _random_state_parts(state: Any) -> list[object]:
    """NumPy's global one is the library's state, though SciPy's distributions refer to it."""
    return [] if state is sys.modules["numpy.random"].random.__self__ else _pickle_parts(state)


def _lazy_frame_parts(frame: Any) -> list[object]:
    """Its pickle hides the names of the files that it scans."""
    sources = re.findall(r"SCAN \[(.*)\]", frame.explain(optimized=False))
    if any(re.search(r"other (source|file)", source) for source in sources):
        raise UnhashableError("a LazyFrame does not tell which files it scans")
    return [*_pickle_parts(frame), [source.split(", ") for source in sources]]


def _progress_parts(bar: Any) -> list[object]:
    """One that wraps something gives its items."""
    return [getattr(bar, "iterable", None)]


def _compiled_network_parts(network: Any) -> list[object]:
    """Its code cannot be followed, but its weights can change."""
    return [_opaque_for(network), network.training, [*network.state_dict().values()]]


def _vectorizer_parts(vectorizer: Any) -> list[object]:
    """It notes the address of the stop words that it has checked."""
    attributes = attributes_of(vectorizer)
    attributes.pop("_stop_words_id", None)
    return [attributes]


def _tree_parts(tree: Any) -> list[object]:
    """scikit-learn's counts the steps of its queries in four numbers."""
    state = tree.__getstate__()
    return [*state[:7], *state[11:]] if len(state) == 13 else [*state]


def _linked_tree_parts(tree: Any) -> list[object]:
    """SciPy's nodes have addresses. The order of the points shows how it was split."""
    return [tree.data, tree.indices, tree.boxsize, tree.leafsize, tree.size, attributes_of(tree)]


def _set_parts(members: Iterable[object]) -> list[object]:
    return sorted(members, key=_rank)


def _rank(member: Any, depth: int = 2) -> str:
    """Orders the members of a set alike in every process. A tie can only cause a miss."""
    if isinstance(member, tuple | frozenset):
        ranks = [_rank(item, depth) for item in member]
        return repr(ranks if isinstance(member, tuple) else sorted(ranks))
    if isinstance(member, type | FunctionType):
        return member.__qualname__
    name = type(member).__name__
    if version_of(module_of(type(member))) is None and (attributes := attributes_of(member)):
        return name + (_rank((*attributes.values(),), depth - 1) if depth else "")
    return name + re.sub(" at 0x[0-9a-f]+", "", repr(member))


def _of(package: str, *names: str, rule: Rule) -> dict[tuple[str, str], Rule]:
    return {(package, name): rule for name in names}


# By the package and the name of a class, which covers its subclasses.
_RULES: dict[tuple[str, str], Rule] = {
    **data.RULES,
    # Locks, loggers and progress bars decide no result.
    **_of("tqdm", "tqdm", rule=_progress_parts),
    **_of("_thread", "lock", "RLock", rule=_nothing),
    **_of("threading", "Barrier", "Condition", "Semaphore", "_RLock", rule=_nothing),
    **_of("multiprocessing", "Condition", "SemLock", rule=_nothing),
    **_of("asyncio", "Barrier", "Condition", "Lock", "Semaphore", rule=_nothing),
    **_of("gevent", "RLock", "Semaphore", rule=_nothing),
    **_of("logging", "Handler", "Logger", "LoggerAdapter", rule=_nothing),
    **_of("loguru", "Logger", rule=_nothing),
    **_of("structlog", "BoundLoggerBase", "BoundLoggerLazyProxy", rule=_nothing),
    **_of("os", "_Environ", rule=_nothing),  # The variables that are read count by their names.
    **_of("concurrent", "ProcessPoolExecutor", "ThreadPoolExecutor", rule=_pool_parts),
    **_of("multiprocessing", "Pool", rule=_pool_parts),
    **_of("enum", "Enum", rule=_member_parts),
    **_of("numpy", "RandomState", rule=_random_state_parts),
    **_of("polars", "LazyFrame", rule=_lazy_frame_parts),
    **_of("torch", "ScriptModule", rule=_compiled_network_parts),
    **_of("sklearn", "CountVectorizer", "HashingVectorizer", rule=_vectorizer_parts),
    **_of("sklearn", "BallTree", "KDTree", rule=_tree_parts),
    **_of("scipy", "cKDTree", rule=_linked_tree_parts),
    **_of("_hashlib", "HASH", rule=lambda state: [state.name, state.digest()]),
    **_of("dataclasses", "Field", "_DataclassParams", rule=attribute_parts),
    **_of("pydantic", "Decorator", rule=lambda it: [it.cls_var_name, it.func, it.info]),
    **_of("typing", "ForwardRef", rule=lambda reference: [reference.__forward_arg__]),
    **_of("annotationlib", "ForwardRef", rule=lambda reference: [reference.__forward_arg__]),
    **_of("_struct", "Struct", rule=lambda layout: [layout.format]),
    **_of("builtins", "getset_descriptor", rule=lambda field: [f"\0{field.__qualname__}"]),
    **_of("_io", "_IOBase", rule=_stream_parts),
    **_of("io", "_IOBase", rule=_stream_parts),
    **_of("threading", "Event", rule=lambda event: [event.is_set()]),
    **_of("multiprocessing", "Event", rule=lambda event: [event.is_set()]),
    **_of("_thread", "_local", rule=attribute_parts),
    **_of("_contextvars", "ContextVar", rule=lambda variable: [variable.get(None)]),
    **_of("itertools", "count", rule=lambda count: [repr(count)]),
    **_of("pathlib", "PurePath", rule=lambda path: [str(path)]),
    **_of("weakref", "ReferenceType", "weakref", rule=lambda reference: [reference()]),
    **_of("builtins", "weakref", rule=lambda reference: [reference()]),
    **_of("builtins", "code", rule=bytecode.code_parts),
    **_of("builtins", "method", "builtin_function_or_method", rule=_method_parts),
    **_of("builtins", "classmethod", "staticmethod", rule=lambda method: [method.__func__]),
    **_of("builtins", "property", rule=lambda it: [it.fget, it.fset, it.fdel]),
    **_of("builtins", "mappingproxy", rule=lambda mapping: [dict(mapping)]),
    **_of("builtins", "dict_keys", "dict_values", "dict_items", rule=list),
    **_of("builtins", "bytearray", rule=lambda buffer: [PickleBuffer(buffer)]),
    **_of("builtins", "memoryview", rule=lambda view: [view.format, view.shape, view.tobytes()]),
    **_of("spillway", "Opaque", rule=lambda opaque: [opaque.token]),
    **_of("spillway", "StandIn", rule=lambda stand_in: stand_in.stands_for()),
}


def lineage(kind: type) -> list[tuple[str, str]]:
    return [(package_of(base), base.__name__) for base in kind.__mro__]


def rule_for(kind: type, is_users: bool) -> Rule:
    """An object of the user's counts with all its attributes, whatever its pickle leaves out."""
    if kind is set or kind is frozenset:
        return _set_parts
    if rule := next((_RULES[name] for name in lineage(kind) if name in _RULES), None):
        if not is_users or rule in (_nothing, _progress_parts, _member_parts, *data.RULES.values()):
            return rule
    elif not is_users:
        return _pickle_parts
    elif kind.__new__ is object.__new__:  # type: ignore[comparison-overlap]
        return attribute_parts
    inherited = rule or _pickle_parts
    return lambda value: [*inherited(value), *attribute_parts(value)]
