"""What a call really runs, and the name of each argument, however the call is spelled."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from itertools import chain, repeat
from types import FunctionType, MethodType
from typing import Any

from spillway._errors import InvalidArgumentError
from spillway._fingerprint.bytecode import passes_arguments_on
from spillway._fingerprint.program import Program, value_in
from spillway._fingerprint.walk import Code, Walk

_ANY_CALL = inspect.signature(lambda *arguments, **keywords: None)


def unbound(function: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The function that a method, a partial or a callable object calls, and with what."""
    if type(function) is functools.partial:
        inner, arguments, keywords = unbound(function.func)
        return inner, arguments + function.args, keywords | function.keywords
    if isinstance(function, MethodType) and isinstance(function.__func__, FunctionType):
        return function.__func__, (function.__self__,), {}
    if not isinstance(function, FunctionType | type):
        call = inspect.getattr_static(type(function), "__call__", None)
        if isinstance(call, FunctionType):
            return call, (function,), {}
    return function, (), {}


class Parameters:
    """Those of the code that is really called. A decorator may pass on others than it is given."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._signature = _signature_of(function)
        parameters = self._signature.parameters.values()
        self.names = [parameter.name for parameter in parameters]
        self.rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
        self.names_in_rest = _names_below(function)
        self.keywords = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
        self._is_simple = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self._required = {p.name for p in parameters if p.default is p.empty}
        self._defaults = {p.name: p.default for p in parameters}

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """In the order of `names`. Raises TypeError if the call would."""
        if self._is_simple:  # Several times as fast as the general way.
            given = dict(zip(self.names, arguments), **keywords)  # noqa: B905
            if len(given) == len(arguments) + len(keywords):
                whole = self._defaults | given
                if len(whole) == len(self.names) and given.keys() >= self._required:
                    return whole
        bound = self._signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return bound.arguments


class Callee:
    """What `unbound` has found, with the names of the arguments and variables that do not count."""

    def __init__(self, function: Any, ignore: frozenset[str], imports: bool = True) -> None:
        self._function, self._ignore = function, ignore
        self._parameters = Parameters(function)
        self.ignored_variables = ignore.difference(
            self._parameters.names, self._parameters.names_in_rest
        )
        self._code = None
        if isinstance(function, FunctionType):
            self._code = Code(
                Program(function, self.ignored_variables, has_arguments=True, imports=imports)
            )

    def is_current(self, function: Any) -> bool:
        return function is self._function and (not self._code or self._code.program.is_current())

    def require_known(self, label: str) -> None:
        if not self._code or not self._code.program.is_complete or self._parameters.keywords:
            return
        if unknown := self.ignored_variables.difference(
            self._code.program.names, self._function.__globals__
        ):
            raise InvalidArgumentError(
                f"cannot ignore {min(unknown)!r}: {label} takes {self._parameters.names}, and"
                " reaches no variable of that name"
            )

    def enter(self, walk: Walk) -> object:
        """Returns the value that stands for the callee in that walk."""
        if self._code is None:
            return self._function
        walk.enter(self._code)
        return "\0" + self._code.digest

    def bind(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        """With None for each that is ignored."""
        bound, ignore = self._parameters.bind(arguments, keywords), self._ignore
        if not ignore:
            return bound
        bound = {name: None if name in ignore else value for name, value in bound.items()}
        if (rest := self._parameters.rest) and bound[rest]:
            values = zip(
                chain(self._parameters.names_in_rest, repeat(None)), bound[rest], strict=False
            )
            bound[rest] = [None if name in ignore else value for name, value in values]
        if (rest := self._parameters.keywords) and bound[rest]:
            bound[rest] = {name: value for name, value in bound[rest].items() if name not in ignore}
        return bound


def _names_below(wrapper: Any) -> tuple[str, ...]:
    """Of the positions in `*arguments`, where decorators are seen to leave those as they are."""
    inner = getattr(wrapper, "__wrapped__", None)
    if not isinstance(inner, FunctionType):
        return ()
    if isinstance(wrapper, FunctionType):
        cells = zip(wrapper.__code__.co_freevars, wrapper.__closure__ or (), strict=True)
        name = next((name for name, cell in cells if value_in((cell, name)) is inner), "")
        if not passes_arguments_on(wrapper.__code__, name):
            return ()
    elif not hasattr(wrapper, "cache_parameters"):  # As `functools.lru_cache` has.
        return ()
    return inner.__code__.co_varnames[: inner.__code__.co_argcount] or _names_below(inner)


def _signature_of(function: Any) -> inspect.Signature:
    if isinstance(function, FunctionType):
        # A bare copy has no `__wrapped__` or `__signature__`, and no annotations to evaluate.
        bare = FunctionType(
            function.__code__, {}, None, function.__defaults__, function.__closure__
        )
        bare.__kwdefaults__ = function.__kwdefaults__
        return inspect.signature(bare)
    return _ANY_CALL
