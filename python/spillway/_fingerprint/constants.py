"""Tells which attributes of a class need not be hashed at every call, as any change would show."""

from __future__ import annotations

import enum
import types
from collections.abc import Sized
from typing import Any

from spillway import _native
from spillway._fingerprint import parts
from spillway._fingerprint.installed import package_of

_FIELDS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_IMMUTABLE = {
    *(types.NoneType, types.EllipsisType, bool, int, float, complex, str, bytes, range, *_FIELDS),
    *(types.FunctionType, types.GenericAlias, types.UnionType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, types.ClassMethodDescriptorType),
}
_PACKAGES_OF_TYPES = {"typing", "typing_extensions", "annotationlib"}
# How the names begin under which libraries describe a class. Those tables would be slow to hash.
_DESCRIPTIONS = (
    *("__annotations__", "__attrs_", "__dataclass_", "__pydantic_"),
    *("_field_defaults", "_member_", "_unhashable_values_"),
)
_PACKAGES_OF_DESCRIPTIONS = {"attr", "dataclasses", "pydantic", "pydantic_core"}


class Constants:
    """They hold still while each slot has the same object, and each container the same size."""

    def __init__(self) -> None:
        self.slots: list[tuple[Any, Any]] = []
        self.containers: list[Sized] = []
        self._seen: dict[int, bool] = {}

    def admit(self, kind: type, name: str, value: object) -> bool:
        """An ordinary attribute stays a variable, as the function may count its calls in it."""
        if isinstance(value, _FIELDS) or type(value).__name__ == "_tuplegetter":
            return True
        is_special = name.startswith("_") and (name.endswith("_") or issubclass(kind, tuple))
        return (is_special or isinstance(value, enum.Enum)) and self._pin(
            value, name.startswith(_DESCRIPTIONS)
        )

    def _pin(self, value: Any, is_description: bool) -> bool:
        kind = type(value)
        if kind in _IMMUTABLE or isinstance(value, type) or package_of(kind) in _PACKAGES_OF_TYPES:
            return True
        if isinstance(value, enum.Enum):
            if parts.is_mutable(value):
                return False
            attributes = parts.dict_of(value)
            names = ["_value_", *parts.own_attributes_of_member(value)]
            return self._pin_slots(value, [(attributes, name) for name in names], attributes)
        if isinstance(value, tuple | frozenset) and not parts.dict_of(value):
            return all(self._pin(item, is_description) for item in value)
        if kind is types.BuiltinFunctionType:
            return isinstance(value.__self__, type | types.ModuleType | None)
        return is_description and self._pin_description(value)

    def _pin_description(self, value: Any) -> bool:
        kind = type(value)
        if kind in (dict, list, types.MappingProxyType):
            keys = range(len(value)) if kind is list else value
            return self._pin_slots(value, [(value, key) for key in keys], value)
        if (package_of(kind), kind.__name__) in (("dataclasses", "Field"), ("attr", "Attribute")):
            names = "default", "metadata", "type"
            return self._pin_slots(value, [(value, vars(kind)[name]) for name in names])
        return package_of(kind) in _PACKAGES_OF_DESCRIPTIONS

    def _pin_slots(self, owner: object, slots: list[tuple[Any, Any]], *containers: Sized) -> bool:
        if id(owner) not in self._seen:
            self._seen[id(owner)] = True  # It may hold itself.
            self.slots += slots
            self.containers += containers
            items = _native.read_all(slots, object())
            is_description = not isinstance(owner, enum.Enum)
            self._seen[id(owner)] = all(self._pin(item, is_description) for item in items)
        return self._seen[id(owner)]
