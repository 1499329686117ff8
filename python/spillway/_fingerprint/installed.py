"""Tells installed libraries, which count by their versions, from the user's own code."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spillway import _native

if TYPE_CHECKING:
    from importlib.metadata import Distribution

_INSTALLED = re.compile(r"/(site|dist)-packages/")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"


def module_of(value: Any) -> str:
    """A spawned process knows the main script by another name."""
    module = getattr(value, "__module__", None)
    return "__main__" if module == "__mp_main__" else module if isinstance(module, str) else ""


def package_of(value: Any) -> str:
    return module_of(value).partition(".")[0]


def named(module: str, qualified_name: str) -> object:
    """What pickle would find under this name, without importing anything."""
    found: object = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


@functools.lru_cache(maxsize=4096)
def version_of(module: str) -> str | None:
    """All that identifies the library that has this module, or None if it is the user's own."""
    package = module.partition(".")[0]
    if package in ("", "__main__", "__mp_main__"):
        return None
    if package == "spillway":
        return _native.__version__
    file = _file_of(module) or _file_of(package)
    if file is None or (file.startswith(_STANDARD_LIBRARY) and not _INSTALLED.search(file)):
        return sys.version if package in sys.stdlib_module_names else None
    if _is_installed(package, file) and (versions := _installed_versions(package)):
        return versions
    if file.endswith(tuple(importlib.machinery.EXTENSION_SUFFIXES)):
        status = os.stat(file)  # The user's own, but with no code that can be followed.
        return f"{status.st_size} {status.st_mtime_ns}"
    return None


def _is_installed(package: str, file: str) -> bool:
    """Also by `pip install --target`, which leaves the list of its files beside it."""
    if _INSTALLED.search(file):
        return True
    root = Path(file.rpartition(f"/{package}/")[0] or os.path.dirname(file))
    entry = f"\n{file.removeprefix(f'{root}/')},"
    return any(entry in f"\n{record.read_text()}" for record in root.glob("*.dist-info/RECORD"))


def users_files(modules: Iterable[str]) -> list[str]:
    files = (_file_of(module) for module in modules if version_of(module) is None)
    return [file for file in files if file and not file.endswith("/")]


def loaded_version(module: str) -> str:
    """Differs from what is installed if the library was upgraded under this process."""
    names = getattr(sys.modules.get(module.partition(".")[0]), "__dict__", {})
    return str(names.get("__version__", ""))


def _file_of(module: str) -> str | None:
    if module in sys.modules:
        names = getattr(sys.modules.get(module), "__dict__", {})
        file, directories = names.get("__file__"), names.get("__path__")
    elif module.isidentifier() and (spec := importlib.util.find_spec(module)):
        file = spec.origin if spec.has_location else None
        directories = spec.submodule_search_locations
    else:
        return None
    return file or next((f"{directory}/" for directory in directories or ()), None)


@functools.cache
def _installed_versions(package: str) -> str | None:
    """With those of the libraries that it requires. The list of files shows a reinstallation."""
    own = [
        distribution
        for distribution in _distributions([package])
        if f"\n{package}" in "\n" + (distribution.read_text("RECORD") or package)
    ] or _distributions(_providers().get(package, ()))
    if not own:
        return None
    required: dict[str, Distribution] = {}
    waiting = list(own)
    while waiting:
        needs = (need for need in waiting.pop().requires or () if "extra ==" not in need)
        names = {re.split(r"[^\w.-]", need)[0].lower() for need in needs} - required.keys()
        for name in names:
            for distribution in _distributions([name]):
                required[name] = distribution
                waiting.append(distribution)
    text = [f"{one.version} {one.read_text('RECORD')}" for one in own]
    text += sorted(f"{name} {one.version}" for name, one in required.items())
    return _native.digest("\n".join(text).encode()).hex()


def _distributions(names: Iterable[str]) -> list[Distribution]:
    from importlib import metadata  # Slow to import.

    firsts = (next(iter(metadata.distributions(name=name)), None) for name in names)
    return [first for first in firsts if first is not None]


@functools.cache
def _providers() -> dict[str, list[str]]:
    """Reads the files of every distribution, so it is only for a package that has another name."""
    from importlib import metadata

    providers: dict[str, list[str]] = {}
    for distribution in metadata.distributions():
        lines = (distribution.read_text("RECORD") or "").splitlines()
        packages = {re.split(r"[/.,]", line, maxsplit=1)[0] for line in lines}
        for package in packages.union((distribution.read_text("top_level.txt") or "").split()):
            providers.setdefault(package, []).append(distribution.name)
    return {package: sorted(set(names)) for package, names in providers.items()}
