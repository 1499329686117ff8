"""Calls for an event loop."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Callable
from typing import TypeVar, cast

from spillway import _native

_Result = TypeVar("_Result")

_SHORTEST_PAUSE = 0.001
_LONGEST_PAUSE = 0.05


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


class Wait:
    """Waits on the loop. Callers that waited in threads would leave none for the put they need."""

    def __init__(self, seconds: float) -> None:
        self._clock = asyncio.get_running_loop().time
        self._start = self._clock()
        self._seconds = seconds

    async def until(self, condition: Callable[[], bool]) -> bool:
        """Returns False once the time is up."""
        while not condition():
            waited = self._clock() - self._start
            if waited >= self._seconds:
                return False
            pause = min(max(waited / 10, _SHORTEST_PAUSE), _LONGEST_PAUSE)
            await asyncio.sleep(min(pause, self._seconds - waited))
        return True
