"""The hooks in `multiprocessing`, all of whose queues and pools are made of pipes."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import types
from collections.abc import Callable
from multiprocessing import connection, pool, queues, reduction
from typing import Any, NoReturn

from spillway._errors import Error
from spillway._transport import scope
from spillway._transport.hooks import wrap
from spillway._transport.messages import Route, Substitute


def route_into(reading_end: Any, under: scope.Scope) -> Route:
    return Route(under.job, under.min_size, under.job.watch(reading_end.fileno()))


@functools.cache
def install() -> None:
    connection.Connection._route = None  # type: ignore[attr-defined]
    wrap(connection, "Pipe", _pipe)
    connection.Connection.send = _routed_send(connection.Connection.send)  # type: ignore[method-assign]
    wrap(connection.Connection, "_close", _close)
    wrap(queues.SimpleQueue, "put", _put)
    wrap(queues.Queue, "_feed", _feed)
    wrap(pool.Pool, "_setup_queues", _setup_queues)
    reduction.register(connection.Connection, _reduce_connection)


def _pipe(stock: Any, duplex: bool = True) -> Any:
    first, second = stock(duplex)
    if (under := scope.current()) and _pickler_is_stock():
        scope.install_hooks()  # A loader or an executor makes its pipes first.
        with contextlib.suppress(OSError):  # A pipe that cannot be watched is an ordinary one.
            route = route_into(first, under)
            # An end that only reads has one too, so that closing it removes orphans.
            first._route, second._route = route_into(second, under) if duplex else route, route
    return first, second


def _pickler_is_stock() -> bool:
    """Some programs put dill or cloudpickle in its place, and would miss them."""
    pickler = reduction.ForkingPickler
    return (
        all(vars(module)["_ForkingPickler"] is pickler for module in (connection, queues))
        and pickler.__module__ == pickler.dumps.__module__ == reduction.__name__
        and not hasattr(pickler, "reducer_override")
    )


def _routed_send(stock: Any) -> Any:
    """Without `wrap`, whose extra call would show in a small message."""

    @functools.wraps(stock)
    def send(self: Any, obj: Any) -> None:
        if self._route is None:
            stock(self, obj)
        else:
            self._check_closed()
            self._check_writable()
            self._send_bytes(self._route.dumps(obj))

    return send


def _close(stock: Any, self: Any) -> None:
    stock(self)
    if self._route is not None:
        self._handle = None  # Or another thread could use the number meanwhile.
        self._route.job.remove_orphans()


def _put(stock: Any, self: Any, obj: Any) -> None:
    route = getattr(self._writer, "_route", None)
    if route is None:
        stock(self, obj)
    else:
        message = route.dumps(obj)
        with self._wlock:
            self._writer.send_bytes(message)


def _feed(stock: Any, buffer: Any, notempty: Any, send_bytes: Any, *others: Any) -> None:
    """A queue's thread runs the stock code, in which the pickler's name stands for the route."""
    if route := getattr(getattr(send_bytes, "__self__", None), "_route", None):
        names = stock.__globals__ | {"_ForkingPickler": route}
        stock = types.FunctionType(
            stock.__code__, names, None, stock.__defaults__, stock.__closure__
        )
    stock(buffer, notempty, send_bytes, *others)


def _reduce_connection(end: Any) -> Any:
    reduced = connection.reduce_connection(end)  # type: ignore[attr-defined]
    return reduced if end._route is None else (_rebuild_connection, (*reduced, end._route))


def _rebuild_connection(rebuild: Callable[..., Any], arguments: Any, route: Route) -> Any:
    scope.install_hooks()
    end = rebuild(*arguments)
    end._route = route
    return end


def _setup_queues(stock: Any, self: Any) -> None:
    """A pool waits for ever for a task or a result that does not load, so those fail instead."""
    stock(self)
    for queue, failed in ((self._inqueue, _failed_task), (self._outqueue, _failed_result)):
        if isinstance(route := getattr(queue._writer, "_route", None), Route):
            substitute_for = functools.partial(_substitute_for, failed)
            queue._writer._route = dataclasses.replace(route, substitute_for=substitute_for)


def _substitute_for(failed: Callable[..., Any], message: Any) -> Substitute | None:
    return None if message is None else functools.partial(failed, *message[:2])


def _failed_task(job: int, index: int, error: Error) -> Any:
    return job, index, _raise, (error,), {}


def _failed_result(job: int, index: int, error: Error) -> Any:
    return job, index, (False, error)


def _raise(error: Error) -> NoReturn:
    raise error
