"""`Store.transport()`: the values that processes send to each other go through the store.

A pipe that is made under it gets a `Route`, which goes wherever its ends go. The route pickles a
message with its large buffers apart, makes those into blocks, and sends a pickle that takes them
out again as it loads. So a receiver needs no hook, and other connections are left as they are.
"""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING

from spillway._caching import warn
from spillway._errors import InvalidArgumentError, NoSpaceError, NoStoreError
from spillway._transport import scope
from spillway._transport.job import Job

if TYPE_CHECKING:
    from spillway._store import Store


def transport(store: Store, min_size: int) -> contextlib.AbstractContextManager[None]:
    if isinstance(min_size, bool) or not hasattr(min_size, "__index__"):
        raise TypeError(f"min_size must be a number of bytes, not {type(min_size).__name__}")
    if min_size < 1:
        raise InvalidArgumentError(f"min_size must be at least 1 byte, and is {min_size}")
    if not store._allow_pickle:
        raise InvalidArgumentError(
            "a transport unpickles what it finds in the store, which was attached with"
            " allow_pickle=False; attach without that"
        )
    return _entered(store, operator.index(min_size))


@contextlib.contextmanager
def _entered(store: Store, min_size: int) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            job = stack.enter_context(Job.of(store))
            stack.enter_context(scope.entered(scope.Scope(job, min_size)))
        except (NoStoreError, NoSpaceError) as error:
            warn(f"values will not pass through the store: {error}")
        yield
