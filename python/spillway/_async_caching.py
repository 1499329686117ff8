"""`_caching` for coroutines."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from spillway import _async, _caching, _turns
from spillway._caching import Computation, NotKeptError, StaleError
from spillway._errors import CorruptError, NotFoundError
from spillway._waiting import Deadline

if TYPE_CHECKING:
    from spillway._client.raw_store import RawStore
    from spillway._native import Claim, _Block, _Decode, _Options

# The claims that are being asked for, by loop, store and name. Each ends with its answer.
_attempts: dict[tuple[object, str, str], asyncio.Event] = {}


async def get_or_compute(
    store: RawStore,
    name: str,
    compute: Callable[[], Any],
    options: _Options,
    wait: float,
    decode: _Decode,
    unstored: Callable[[str, Exception], None] = _caching.warn_unstored,
    originals: Sequence[object] = (),
    copy: bool = False,
) -> Any:
    """`copy` says that `decode` makes one."""
    computation = Computation(name, compute, originals, unstored)
    try:
        block = await _get_block(store, computation, options, Deadline(wait))
    except Exception as error:
        if computation.is_due_after(error, options, wait):
            await _run_unstored(computation)
        if not computation.outlives(error, options):
            raise
        return computation.value
    if block is None:
        return await _run_unstored(computation)
    return await _async.decoding(block, copy, lambda: computation.load(store, block, decode))


async def get_or_recompute(
    store: RawStore,
    name: str,
    compute: Callable[[], Any],
    options: _Options,
    decode: _Decode,
    is_current: Callable[[Any], bool],
    unstored: Callable[[str, Exception], None],
    originals: Sequence[object] = (),
) -> Any:
    fresh = _caching.Freshness(decode, is_current)
    for _ in range(_caching.TRIES):
        try:
            return await get_or_compute(
                store, name, compute, options, math.inf, fresh.decode, unstored, originals
            )
        except StaleError as error:
            error.warn(name)
        await _async.in_thread(lambda _: fresh.remove_stale(store, name))
    return await _run_unstored(Computation(name, compute, (), unstored))


async def _run(computation: Computation) -> None:
    with computation:
        value = computation.compute()
        computation.value = await value if inspect.isawaitable(value) else value


async def _run_unstored(computation: Computation) -> Any:
    with contextlib.suppress(NotKeptError), _turns.computing(computation.name):
        await _run(computation)
    return computation.value


async def _get_block(
    store: RawStore, computation: Computation, options: _Options, deadline: Deadline
) -> _Block | None:
    """None if the computation asks for itself."""
    name = computation.name
    while True:
        # A damaged block has just lost its name, so it too can be computed again.
        with contextlib.suppress(NotFoundError, CorruptError):
            return await _async.find(store, name, options[4])
        if _turns.is_inside(name):
            return None
        with _turns.computing(name):
            if claim := await _try_claim(store, name, options):
                return await _fill(claim, computation)
        if name not in store and not await _async.sleep_until(store, name, deadline, True):
            raise deadline.timed_out(f"another to compute {name!r}")


async def _try_claim(store: RawStore, name: str, options: _Options) -> Claim | None:
    """Of a stampede only one asks, so that the executor stays free for other names."""
    key = asyncio.get_running_loop(), store.name, name
    if answered := _attempts.get(key):
        await answered.wait()
        return None
    client, claims = store._client, []
    answered = _attempts[key] = asyncio.Event()
    try:
        await _async.in_thread(lambda _: claims.append(client.try_claim(name, options)))
        return claims.pop()
    finally:
        claims.clear()  # A cancellation's traceback must not keep the name reserved.
        del _attempts[key]
        answered.set()


async def _fill(claim: Claim, computation: Computation) -> _Block:
    try:
        await _run(computation)
        return await _async.in_thread(lambda _: claim.seal(computation.encode()))
    finally:
        claim.abort()
