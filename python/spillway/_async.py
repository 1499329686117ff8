"""The calls for an event loop that cannot be done at once."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

from spillway import _codec, _native
from spillway._errors import NOTHING, NotFoundError
from spillway._waiting import Deadline, Watcher

if TYPE_CHECKING:
    from spillway._client.raw_store import RawStore
    from spillway._native import _Block, _Decode, _Options

_Result = TypeVar("_Result")


async def in_thread(call: Callable[[_native.Cancellation], _Result]) -> _Result:
    """Cancelling ends the call as Ctrl-C would, and nothing of it happens afterwards."""
    cancellation = _native.Cancellation()
    started = False

    def run() -> _Result | None:
        nonlocal started
        started = True  # Before the look at the flag, which the loop sets before it looks here.
        return None if cancellation.requested else cancellation.run(lambda: call(cancellation))

    running = asyncio.get_running_loop().run_in_executor(None, run)
    try:
        await asyncio.wait([running])  # Unlike a plain await, this leaves `running` uncancelled.
        return cast(_Result, running.result())
    except asyncio.CancelledError:
        cancellation.requested = True
        while started and not running.done():
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([running])
        if not running.cancel() and not running.cancelled():
            running.exception()  # Or the loop would log that nobody asked for it.
        raise
    finally:
        del running  # It refers to its exception, whose traceback refers to this frame.


async def sleep_until(
    store: RawStore, name: str, deadline: Deadline, or_unclaimed: bool = False
) -> bool:
    """Until it is time to look at the block again. False if no time was left."""
    if not (left := deadline.left()):
        return False
    loop, event = asyncio.get_running_loop(), asyncio.Event()
    timer = loop.call_later(left, event.set)
    try:
        with Watcher.of(store).calling(
            lambda: loop.call_soon_threadsafe(event.set), name, or_unclaimed
        ):
            await event.wait()
    finally:
        timer.cancel()
    return True


async def find(store: RawStore, name: str, shared_only: bool) -> _Block:
    client = store._client
    return client.resident_block(name, True) or await in_thread(
        lambda _: client.get(name, 0, bool(shared_only))
    )


async def decoding(block: _Block, copy: bool, decode: Callable[[], _Result]) -> _Result:
    is_brief = _native.decodes_briefly(*block, bool(copy))
    return decode() if is_brief else await in_thread(lambda _: decode())


async def decode_view(name: str, view: _native.View, decode: _Decode) -> Any:
    return await in_thread(lambda _: decode(name, (view.type(), memoryview(view))))


async def get(
    store: RawStore,
    name: str,
    default: Any,
    wait: float,
    shared_only: bool,
    decode: _Decode,
    copy: bool,
) -> Any:
    deadline = Deadline(wait)
    while True:
        try:
            block = await find(store, name, shared_only)
            break
        except NotFoundError:
            if wait == 0 and default is NOTHING:
                raise
        if not await sleep_until(store, name, deadline):
            if default is NOTHING:
                raise deadline.timed_out(f"block {name!r}")
            return default
    return await decoding(block, copy, lambda: decode(name, block))


async def put(store: RawStore, name: str, value: object, options: _Options) -> None:
    def encode_and_put(cancellation: _native.Cancellation) -> None:
        encoded = _codec.encode(value)
        if not cancellation.requested:
            store._client.put(name, encoded, options)

    await in_thread(encode_and_put)
