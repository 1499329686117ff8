"""examples/web_service.py under gunicorn, on loopback."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import spillway
from support import ROOT, TIMEOUT, command, eventually

pytest.importorskip("gunicorn")

WORKERS = 3


@contextlib.contextmanager
def serving(worker_class, app, *flags):
    with socket.create_server(("127.0.0.1", 0), backlog=128) as listener:
        arguments = [
            *(sys.executable, "-m", "gunicorn", "--no-control-socket", *flags),
            *("--bind", f"fd://{listener.fileno()}", "--chdir", ROOT / "examples"),
            *("--workers", str(WORKERS), "--worker-class", worker_class, f"web_service:{app}"),
        ]
        port = listener.getsockname()[1]

        def ask(path, method="GET", status=200):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as to:
                to.request(method, path)
                response = to.getresponse()
                assert response.status == status
                return json.load(response)

        with subprocess.Popen(
            arguments, pass_fds=[listener.fileno()], start_new_session=True
        ) as server:
            try:
                yield ask
            finally:
                os.killpg(server.pid, signal.SIGKILL)


def expected(version, row):
    matrix = np.random.default_rng(version).random((1024, 1024))
    return {"version": version, "score": pytest.approx((matrix @ matrix[row]).sum())}


@pytest.mark.parametrize(
    "server", [("sync", "app", "--preload"), ("gevent", "app"), ("asgi", "async_app")], ids=str
)
def test_workers_share_weights_responses_and_counters(server, spill_dir):
    with spillway.temporary_store("64m", spill_dir=spill_dir) as store:
        with serving(*server) as ask, ThreadPoolExecutor(16) as clients:
            answers = list(clients.map(ask, [f"/score/{index % 4}" for index in range(200)]))
            assert answers == [expected(1, row) for row in range(4)] * 50
            assert ask("/counts") == {"requests": 200, "computations": 4}

            under_way = clients.map(ask, ["/score/5"] * 200)
            for version in (2, 3):
                assert ask(f"/weights/{version}", "PUT") == {"version": version}
                assert ask("/score/5") == expected(version, 5)
            right = [expected(version, 5) for version in (1, 2, 3)]
            assert all(answer in right for answer in under_way)
            assert ask("/counts")["requests"] == 402
            assert ask("/counts")["computations"] <= 7
            assert "error" in ask("/score/x", status=404)
        eventually(lambda: len(store.status()["workers"]) == 1)
        command("check", "--store", store.name)
