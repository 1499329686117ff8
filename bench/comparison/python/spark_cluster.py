"""Spark sessions and standalone clusters, for benchmarks and tests. Use them on loopback only."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

TIMEOUT_S = 180
QUIET = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "WARN",
}


def plugin_settings(jar: Path) -> dict[str, str]:
    return {
        "spark.driver.extraClassPath": str(jar),
        "spark.executor.extraClassPath": str(jar),
        "spark.plugins": "spillway.spark.Plugin",
        "spark.sql.cache.serializer": "spillway.spark.CacheSerializer",
    }


def wait_until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {TIMEOUT_S} s until {what}")
        time.sleep(0.05)


def kill_tree(pid: int) -> None:
    with contextlib.suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        root.suspend()  # So that it starts no more.
        for process in [*root.children(recursive=True), root]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def start_spark(master: str, scratch: Path, settings: Mapping[str, str]) -> Any:
    from pyspark.sql import SparkSession

    os.environ["PYSPARK_PYTHON"] = sys.executable
    scratch.mkdir(parents=True, exist_ok=True)
    places = {
        "spark.driver.host": "127.0.0.1",
        "spark.local.dir": str(scratch),
        "spark.sql.warehouse.dir": str(scratch / "warehouse"),
        "spark.driver.defaultJavaOptions": f"-Djava.io.tmpdir={scratch} -XX:-UsePerfData",
    }
    builder = SparkSession.builder.master(master).config(map={**QUIET, **places, **settings})
    return builder.getOrCreate()


def end_spark() -> None:
    """Ends the JVM too, because a JVM chooses its cache serializer only once."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    gateway: Any = SparkContext._gateway
    context = SparkContext._active_spark_context
    if gateway is not None:
        if gateway.proc.poll() is None:
            if context is not None:
                context.stop()
            kill_tree(gateway.proc.pid)
        gateway.proc.stdin.close()
        gateway.proc.wait()
        gateway.shutdown()
    SparkContext._gateway = SparkContext._jvm = SparkContext._active_spark_context = None
    SparkSession._instantiatedSession = SparkSession._activeSession = None


@contextlib.contextmanager
def spark_session(master: str, scratch: Path, settings: Mapping[str, str]) -> Iterator[Any]:
    try:
        yield start_spark(master, scratch, settings)
    finally:
        end_spark()


def await_executors(spark: Any, count: int) -> None:
    """Runs a task on each, which shows that it has started its plug-ins too."""
    tracker = spark.sparkContext._jsc.sc().statusTracker()
    wait_until(lambda: len(tracker.getExecutorInfos()) == count + 1, f"{count} executors run")
    spark.sparkContext.parallelize([], count).barrier().mapPartitions(iter).collect()


@dataclass
class Worker:
    directory: Path  # Of its executors' logs and files.
    process: subprocess.Popen[bytes]

    def executors(self) -> list[psutil.Process]:
        children = psutil.Process(self.process.pid).children()
        return [child for child in children if child.status() != psutil.STATUS_ZOMBIE]

    def kill_executors(self) -> None:
        """The worker starts new ones."""
        for executor in self.executors():
            executor.send_signal(signal.SIGKILL)

    def kill(self) -> None:
        if self.process.poll() is None:
            kill_tree(self.process.pid)
        self.process.wait()


class Cluster(contextlib.ExitStack):
    """A standalone master. Each worker is a host, with an address and a store of its own."""

    def __init__(self, scratch: Path) -> None:
        super().__init__()
        self._scratch = scratch
        self._hosts = 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"spark://127.0.0.1:{port}"
        self._start("master.Master", "127.0.0.1", ["--port", str(port)], {})
        wait_until(lambda: self._listens(port), "the master listens")

    @staticmethod
    def _listens(port: int) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    def add_worker(self, cores: int, store: str | None = None) -> Worker:
        self._hosts += 1
        address = f"127.0.0.{self._hosts + 1}"
        flags = ["--cores", str(cores), "--memory", "8g", "-d", str(self._scratch / address)]
        environment = {"SPILLWAY_STORE": store} if store else {}
        return self._start("worker.Worker", address, [*flags, self.url], environment)

    def _start(self, role: str, address: str, flags: list[str], more: dict[str, str]) -> Worker:
        import pyspark

        home = Path(pyspark.__file__).parent
        local = self._scratch / address / "local"
        local.mkdir(parents=True)
        environment = {
            **os.environ,
            "SPARK_HOME": str(home),
            "SPARK_SCALA_VERSION": "2.12" if pyspark.__version__.startswith("3.") else "2.13",
            "SPARK_LOCAL_IP": address,
            "SPARK_LOCAL_DIRS": str(local),
            "SPARK_DAEMON_JAVA_OPTS": f"-XX:TieredStopAtLevel=1 -Djava.io.tmpdir={local}",
            **more,
        }
        command = [str(home / "bin" / "spark-class"), f"org.apache.spark.deploy.{role}"]
        with (self._scratch / f"{address}.log").open("wb") as log:
            process = subprocess.Popen(
                [*command, "--host", address, "--webui-port", "0", *flags],
                env=environment,
                stdout=log,
                stderr=log,
            )
        started = Worker(self._scratch / address, process)
        self.callback(started.kill)
        return started
