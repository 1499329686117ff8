"""Follows a function, class or module of the user's to all that it reaches.

The code is hashed once, and counts for as long as every name still leads to the same function,
class or module. The variables are only listed, as their contents can change unseen.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import re
import sys
from collections.abc import Callable, Collection, Sized
from dataclasses import dataclass
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any, TypeAlias

from spillway import _native
from spillway._fingerprint import bytecode, environ
from spillway._fingerprint.constants import Constants
from spillway._fingerprint.installed import loaded_version, module_of, named, package_of, version_of
from spillway._fingerprint.parts import StandIn

# What holds a value, and under which key: a container, a function, a cell, or an object
# with the descriptor of a field.
Slot: TypeAlias = tuple[Any, Any]

DEFINITIONS = (FunctionType, type, ModuleType)
_METHOD_WRAPPERS = (classmethod, staticmethod, property, functools.cached_property)
_UNSET = "\0unset"
_IS_HEAP_TYPE = 1 << 9
_FINDERS_OF_MODULES = ("import_module", "__import__", "__subclasses__")
_READERS_OF_ANNOTATIONS = ("__annotations__", "get_annotations", "get_type_hints", "signature")
READERS_OF_TREES = ("get_n_calls", "get_tree_stats")  # Of scikit-learn's counts of queries.
_INSPECTORS = {*_READERS_OF_ANNOTATIONS, *READERS_OF_TREES, "vars", "__dict__", "__subclasses__"}

# They say nothing of what a class does, or Python fills them in on first use.
_IDLE_ATTRIBUTES = {
    *("__dict__", "__weakref__", "__module__", "__doc__", "__slotnames__", "__firstlineno__"),
    *("_abc_impl", "_value2member_map_", "__annotations_cache__", "_hashable_values_"),
    # Made from the rest, with addresses in them.
    "__signature__",
    *(f"__pydantic_{name}__" for name in ("core_schema", "validator", "serializer")),
    *("__pydantic_parent_namespace__", "__pydantic_setattr_handlers__"),
}
_IDLE_ATTRIBUTES_OF_FUNCTIONS = {*_IDLE_ATTRIBUTES, "cache_clear", "cache_remove"}
# Python's notes on a module, which depend on how and where that was loaded.
_IDLE_GLOBALS = {
    *("__name__", "__package__", "__loader__", "__spec__", "__path__", "__file__", "__cached__"),
    *("__builtins__", "__warningregistry__", "__annotations__", "__conditional_annotations__"),
    "__annotate__",
}
_TEXTS_OF_FUNCTIONS = [vars(FunctionType)[name] for name in ("__name__", "__qualname__", "__doc__")]
_NAMES_OF_CLASSES = [vars(type)[name] for name in ("__name__", "__qualname__")]
# Methods of Python's containers, queues, streams and events that tell nothing of their contents,
# but by what they return.
_BLIND_METHODS = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "update"),
    *("put", "put_nowait", "write", "flush", "set", "wait"),
}
_CHANGING_METHODS = {
    *_BLIND_METHODS,
    "get_lock",
    "move_to_end",
    "pop",
    "popitem",
    "popleft",
    "setdefault",
}
_WRITE_HOOKS = {
    *("__setattr__", "__delattr__", "__setitem__", "__delitem__"),
    *(
        f"__{in_place}{name}__"
        for name in "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
        for in_place in ("", "i")
    ),
}
_PLAIN_SETTERS = (None, MemberDescriptorType.__set__, GetSetDescriptorType.__set__)
_PACKAGES_OF_CONTAINERS = {
    *("builtins", "collections", "queue", "_queue", "_io", "threading", "multiprocessing"),
    *("asyncio", "gevent"),
}


@dataclass(eq=False)
class Variable:
    key: tuple[int, str]  # The id of what holds it, and its name.
    place: int
    slot: Slot
    is_read: bool = False
    # What the code visibly does to it.
    is_assigned: bool = False
    is_changed: bool = False

    @property
    def name(self) -> str:
        return self.key[1]


@dataclass
class _Subclasses(StandIn):
    base: type

    def stands_for(self) -> list[type]:
        return type.__subclasses__(self.base)


def library_label(value: Any) -> str | None:
    """For a definition that its name and its library's version identify."""
    if isinstance(value, ModuleType):
        module, name = vars(value).get("__name__", ""), ""
    else:
        module, name = module_of(value), value.__qualname__
        if isinstance(value, FunctionType) and not _is_in_library(value):
            return None
        is_compiled = isinstance(value, type) and not value.__flags__ & _IS_HEAP_TYPE
        if not is_compiled and version_of(module) and named(module, name) is not value:
            return None  # Made at run time, as a named tuple or a decorator's wrapper is.
    version = version_of(module)
    return version and f"{module}.{name} {version} {loaded_version(module)}"


def _is_in_library(function: FunctionType) -> bool:
    return version_of(function.__globals__.get("__name__") or "") is not None


class Program:
    def __init__(
        self,
        entry: Any,
        ignore: Collection[str] = (),
        *,
        has_arguments: bool = False,
        imports: bool = True,
        earlier: Program | None = None,
    ) -> None:
        """With `has_arguments`, the caller hashes the entry's defaults among those.

        Without `imports`, it runs no import statement that stands inside a function. What `earlier`
        and those before that have is only referred to.
        """
        self._called = entry if has_arguments else None
        self._places: dict[int, str] = {}  # Of its definitions, by id.
        self._all_places: tuple[dict[int, str], ...] = (
            *(earlier._all_places if earlier else ()),
            self._places,
        )
        self.variables: list[Variable] = []  # Those that are read.
        self.names: set[str] = set()  # Of all its global and captured variables.
        self.keys: set[str] = set()  # Strings in the code that name no file.
        self.patterns: set[str] = set()
        self.reads_environment = self.lists_environment = False
        self.finds_modules = False  # By names that it works out as it runs.
        self.is_complete = True  # Every name that it uses has a value.
        self._ignore = ignore
        self._imports = imports
        self._constants: list[Any] = []
        self._definitions: list[Any] = []
        self._variables: dict[tuple[int, str], Variable] = {}
        self._guards: list[Slot] = []
        self._expected: list[Any] = []
        self._namespaces: list[Sized] = []
        self._sizes: list[int] = []
        self._added = 0
        # Of the classes' attributes. cloudpickle changes it, so it counts only if it can be seen.
        self._orders: list[str] = []
        # These are slow to hash, and so they too count only then.
        self._annotations: list[Slot] = []
        self._subclasses: list[Slot] = []
        self.mentions: set[str] = {*earlier.mentions} if earlier else set()
        self._note(self.refer(entry))
        self._add_definitions()

    def take_constants(self) -> list[Any]:
        """Those that are new since the last call. They have definitions by place or by label."""
        self._add_definitions()
        constants, self._constants = self._constants, []
        return constants

    def _add_definitions(self) -> None:
        while self._added < len(self._definitions):
            definition = self._definitions[self._added]
            self._added += 1
            if isinstance(definition, FunctionType):
                self._add_function(definition)
            elif isinstance(definition, type):
                self._add_class(definition)
            else:
                self._add_module(definition)
        if self._orders and not self.mentions.isdisjoint(("vars", "__dict__")):
            self._note(*self._orders)
            self._orders.clear()
        while self._annotations and not self.mentions.isdisjoint(_READERS_OF_ANNOTATIONS):
            self._add_use(self._annotations.pop(), _reading("__annotations__"))
        while self._subclasses and "__subclasses__" in self.mentions:
            self._add_use(self._subclasses.pop(), _reading("__subclasses__"))
        self._sizes = [*map(len, self._namespaces)]
        self.variables = [variable for variable in self._variables.values() if variable.is_read]

    def is_current(self) -> bool:
        return _native.still_hold(self._guards, self._expected, _UNSET) and (
            not self._sizes or self._sizes == [*map(len, self._namespaces)]
        )

    def place_of(self, definition: Any) -> str | None:
        key = id(definition)
        for places in self._all_places:
            if key in places:
                return places[key]
        return None

    def refer(self, definition: Any) -> str:
        self.reads_environment |= id(definition) in environ.READERS
        if label := self.place_of(definition) or library_label(definition):
            return f"\0{label}"
        place = self._places[id(definition)] = f"{len(self._all_places)}.{len(self._definitions)}"
        self._definitions.append(definition)
        return f"\0{place}"

    def _guarded(self, slot: Slot) -> Any:
        self._guards.append(slot)
        self._expected.append(value := value_in(slot))
        return value

    def _note(self, *parts: object) -> None:
        self._constants.append(parts)

    def _add_function(self, function: FunctionType) -> None:
        code = self._guarded((function, "__code__"))
        summary = bytecode.summarize(code)
        texts = [self._guarded((function, field)) for field in _TEXTS_OF_FUNCTIONS]
        self._note(f"\0function {module_of(function)} {texts}", code)
        self.keys |= summary.keys
        self.patterns |= summary.patterns
        self._annotations.append((function, vars(FunctionType)["__annotations__"]))
        self._add_defaults(function)
        self._add_namespace(vars(function), lambda name: name not in _IDLE_ATTRIBUTES_OF_FUNCTIONS)

        follows_globals = not _is_in_library(function)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        assigned = {use[:2] for use in summary.uses if use.kind == "assign"}
        for use in summary.uses:
            is_assigned = use[:2] in assigned
            if use.name == "__classdict__":  # Where annotations look first. The class has that.
                continue
            if use.captured:
                self._add_use((cells[use.name], use.name), use, is_assigned)
            elif follows_globals and use.name != "__name__":
                self._add_use((function.__globals__, use.name), use, is_assigned)
        if not follows_globals:
            return
        self.reads_environment |= not summary.names.isdisjoint(environ.NAMES)
        self.lists_environment |= summary.lists_environment
        self.mentions |= summary.names & _INSPECTORS
        looks_up = any((use.name, *use.attributes) == ("sys", "modules") for use in summary.uses)
        self.finds_modules |= looks_up or not summary.names.isdisjoint(_FINDERS_OF_MODULES)
        looks_up |= not summary.names.isdisjoint(("__globals__", "f_globals"))
        if looks_up or any(use.name in ("globals", "eval", "exec") for use in summary.uses):
            self._add_namespace(function.__globals__, _is_own_global)
        for statement in summary.imports:
            self._add_import(statement, function.__globals__)

    def _add_defaults(self, function: FunctionType) -> None:
        self._guarded((function, "__defaults__"))
        defaults = function.__defaults__ or ()
        keywords = function.__kwdefaults__ or {}
        if function.__code__.co_kwonlyargcount:
            self._guarded((function, "__kwdefaults__"))
        if function is self._called:
            for name in keywords:
                self._guarded((keywords, name))
            return
        names = function.__code__.co_varnames[: function.__code__.co_argcount]
        for place, name in enumerate(names[len(names) - len(defaults) :]):
            self._add_use((defaults, place), _reading(name))
        if keywords:
            self._add_namespace(keywords)

    def _add_class(self, kind: type) -> None:
        bases = map(self.refer, (type(kind), *self._guarded((kind, vars(type)["__bases__"]))))
        names = [self._guarded((kind, field)) for field in _NAMES_OF_CLASSES]
        self._note(f"\0class {module_of(kind)} {names}", *bases)
        attributes, constants = vars(kind), Constants()
        self._namespaces.append(attributes)
        self._subclasses.append(((_Subclasses(kind),), 0))
        if sys.version_info >= (3, 14):  # Before that, they are among its attributes.
            self._annotations.append((kind, vars(type)["__annotations__"]))
        text = self._guarded((attributes, "__doc__"))
        # That of a data class is made up, and may show addresses.
        is_made_up = "__dataclass_fields__" in attributes and re.fullmatch(r"\w+\(.*\)", str(text))
        if isinstance(text, str) and not is_made_up:
            self._note(f"\0{text}")
        self._orders.append(f"\0{[name for name in attributes if _is_ordinary(name)]}")
        for name, value in sorted(attributes.items(), key=lambda item: item[0]):
            slot = attributes, name
            if name in _IDLE_ATTRIBUTES or (name == "__annotations__" and not value):
                continue
            if isinstance(value, _METHOD_WRAPPERS) and library_label(type(value)):
                self._note(f"\0{name} {value.__doc__}", self.refer(type(self._guarded(slot))))
                fields = ("__func__", "fget", "fset", "fdel", "func")
                self._add_namespace({f: getattr(value, f) for f in fields if hasattr(value, f)})
            elif isinstance(value, DEFINITIONS) or not constants.admit(kind, name, value):
                self._add_use(slot, _reading(name))
            else:
                self._note(f"\0{name}", self._guarded(slot))
        for slot in constants.slots:
            self._guarded(slot)
        self._namespaces += constants.containers

    def _add_module(self, module: ModuleType) -> None:
        name = str(vars(module).get("__name__")).replace("__mp_main__", "__main__")
        self._note(f"\0module {name}", self.refer(type(module)))
        self._add_namespace(vars(module), _is_own_global)

    def _add_namespace(
        self, names: dict[str, Any], counts: Callable[[str], bool] = lambda _: True
    ) -> None:
        self._namespaces.append(names)
        for name in sorted(filter(counts, names)):
            self._add_use((names, name), _reading(name))

    def _add_import(self, statement: bytecode.Import, names: dict[str, Any]) -> None:
        if statement.level == 0 and (version := version_of(statement.module.partition(".")[0])):
            self._note(f"\0{statement.module} {version}")
            return
        self.is_complete &= self._imports
        module = None
        if self._imports:
            with contextlib.suppress(Exception):  # The function may be ready for that.
                module = __import__(statement.module, names, {}, statement.names, statement.level)
        if module is None:
            self._guarded((sys.modules, statement.module))
            return
        wanted: list[tuple[str, ...]] = [(name,) for name in statement.names]
        for attributes in wanted or [()]:
            self._add_use((sys.modules, module.__name__), _reading(module.__name__, attributes))

    def _add_use(self, slot: Slot, use: bytecode.Use, is_assigned: bool = False) -> None:
        name, attributes, value = use.name, use.attributes, value_in(slot)
        # Of a module of the user's, only what is used counts.
        while attributes and isinstance(value, ModuleType) and library_label(value) is None:
            if attributes[0] not in vars(value):
                break
            self._guarded(slot)
            name, attributes = attributes[0], attributes[1:]
            value = value_in(slot := (vars(value), name))

        self.names.add(name)
        if name in self._ignore:
            return
        if value is _UNSET and not is_assigned:
            self.is_complete &= hasattr(builtins, name)
            self._note(f"\0{name}", self._guarded(slot))
        elif isinstance(value, DEFINITIONS) and not is_assigned:
            self._guarded(slot)
            self._note(f"\0{name}", self.refer(value))
        else:
            key = id(slot[0]), name
            variable = self._variables.setdefault(key, Variable(key, len(self._variables), slot))
            if not _is_blind(use, attributes, value):
                variable.is_read = True
            elif not is_assigned:
                self._guarded(slot)  # The next one may be of another class.
            variable.is_assigned |= use.kind == "assign"
            variable.is_changed |= use.kind == "change" or use.method in _CHANGING_METHODS
            self._note(f"\0{name} {variable.place}")


def values_of(variables: list[Variable]) -> list[Any]:
    return _native.read_all([variable.slot for variable in variables], _UNSET)


def value_in(slot: Slot) -> Any:
    return _native.read_all([slot], _UNSET)[0]


def _reading(name: str, attributes: tuple[str, ...] = ()) -> bytecode.Use:
    return bytecode.Use(name, False, attributes, "read")


def _is_ordinary(name: str) -> bool:
    return not name.startswith("__")


def _is_own_global(name: str) -> bool:
    return name not in _IDLE_GLOBALS


def _is_blind(use: bytecode.Use, attributes: tuple[str, ...], value: object) -> bool:
    """Whether the code learns nothing of the value by this use."""
    is_container = value is not None and package_of(type(value)) in _PACKAGES_OF_CONTAINERS
    if use.kind != "read":
        return not use.is_heeded and not _answers_writes(type(value))
    is_discarded = use.method in _BLIND_METHODS and not use.is_heeded
    return is_container and len(attributes) == 1 and (is_discarded or use.method == "get_lock")


def _answers_writes(kind: type) -> bool:
    """With code of the user's, which may refuse what it is given, or change it."""
    return any(
        name in _WRITE_HOOKS or getattr(type(item), "__set__", None) not in _PLAIN_SETTERS
        for base in kind.__mro__
        if library_label(base) is None
        for name, item in vars(base).items()
    )
