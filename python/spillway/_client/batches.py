"""Turns the native batch calls' lists, with an item for each name, into results and errors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from spillway._errors import Error


def several(names: Iterable[str], call: str) -> tuple[str, ...]:
    if isinstance(names, str):
        raise TypeError(f"{call} takes several names; put this one in a list")
    return tuple(names)


def distinct(names: Iterable[str], call: str) -> list[str]:
    return list(dict.fromkeys(several(names, call)))


def failures_among(names: Sequence[str], results: Sequence[object]) -> dict[str, Error]:
    pairs = zip(names, results, strict=True)
    return {name: result for name, result in pairs if isinstance(result, Error)}


def batch_error(failures: dict[str, Error], count: int) -> Error:
    """Like the first failure, but a new object: one that listed itself would be a cycle."""
    name, first = next(iter(failures.items()))
    error = type(first)(f"{len(failures)} of {count} names failed, first {name!r}: {first}")
    error.failures = failures
    return error
