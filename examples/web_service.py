"""A web service whose workers share a model's weights, a cache of responses, and counters.

spillway run --memory 256m -- gunicorn --workers 4 web_service:app
spillway run --memory 256m -- gunicorn --workers 4 --worker-class gevent web_service:app
spillway run --memory 256m -- gunicorn --workers 4 --worker-class asgi web_service:async_app

curl localhost:8000/score/7           # Computed once, however many ask at the same time.
curl -X PUT localhost:8000/weights/2  # Each worker uses these from its next request on.
curl localhost:8000/counts
"""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any

import numpy as np
from numpy.typing import NDArray

import spillway

ROWS, COLUMNS = 1024, 1024
CACHED_SECONDS = 300

Weights = tuple[int, NDArray[np.float64]]  # With their version, so that the two change together.
Response = tuple[HTTPStatus, object]

store = spillway.attach()


def load_weights(version: int) -> Weights:
    """Stands for reading a checkpoint."""
    return version, np.random.default_rng(version).random((ROWS, COLUMNS))


def count(what: str) -> None:
    store.update(f"count/{what}", lambda number: number + 1, default=0)


def score(weights: Weights, row: int) -> dict[str, float]:
    count("computations")
    version, matrix = weights  # These stay as they are, even if they are replaced meanwhile.
    return {"version": version, "score": float((matrix @ matrix[row % ROWS]).sum())}


def number_in(request: str, start: str) -> int | None:
    match = re.fullmatch(start + r"(\d{1,9})", request)
    return int(match[1]) if match else None


def respond_to_the_rest(request: str) -> Response:
    if request != "GET /counts":
        return HTTPStatus.NOT_FOUND, {"error": "no such page"}
    counts = {what: store.get(f"count/{what}", 0) for what in ("requests", "computations")}
    return HTTPStatus.OK, counts


def respond(request: str) -> Response:
    if (row := number_in(request, "GET /score/")) is not None:
        count("requests")
        weights = store.get_or_compute("weights", lambda: load_weights(1))
        return HTTPStatus.OK, store.get_or_compute(
            f"score/{weights[0]}/{row}", lambda: score(weights, row), ttl=CACHED_SECONDS
        )
    if (version := number_in(request, "PUT /weights/")) is not None:
        store.put("weights", load_weights(version), replace=True)
        return HTTPStatus.OK, {"version": version}
    return respond_to_the_rest(request)


async def respond_async(request: str) -> Response:
    if (row := number_in(request, "GET /score/")) is not None:
        count("requests")
        weights: Weights = await store.aget_or_compute(
            "weights", lambda: asyncio.to_thread(load_weights, 1)
        )
        return HTTPStatus.OK, await store.aget_or_compute(
            f"score/{weights[0]}/{row}",
            lambda: asyncio.to_thread(score, weights, row),
            ttl=CACHED_SECONDS,
        )
    if (version := number_in(request, "PUT /weights/")) is not None:
        await store.aput("weights", await asyncio.to_thread(load_weights, version), replace=True)
        return HTTPStatus.OK, {"version": version}
    return respond_to_the_rest(request)


def app(environ: dict[str, Any], start_response: Callable[..., object]) -> list[bytes]:
    """WSGI, for sync and gevent workers."""
    status, answer = respond(f"{environ['REQUEST_METHOD']} {environ['PATH_INFO']}")
    start_response(f"{status.value} {status.phrase}", [("Content-Type", "application/json")])
    return [json.dumps(answer).encode()]


async def async_app(
    scope: dict[str, Any], receive: object, send: Callable[[dict[str, Any]], Awaitable[None]]
) -> None:
    """ASGI, for asyncio workers."""
    if scope["type"] != "http":
        raise NotImplementedError(scope["type"])  # As ASGI asks of an app without a lifespan.
    status, answer = await respond_async(f"{scope['method']} {scope['path']}")
    body = json.dumps(answer).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status.value, "headers": headers})
    await send({"type": "http.response.body", "body": body})
