"""The examples and the Python in the manual."""

import os
import shutil
import sys

import numpy as np
import pytest

import spillway
from support import MIB, ROOT, eventually, pins, python, snippets_of


def test_the_manual_s_python_runs(tmp_path):
    snippets = snippets_of("python.md")
    assert len(snippets) > 3
    for program, printed in zip(snippets, ([1.0, 2.0, 3.0, 4.0], [1000.0] * 4), strict=False):
        (tmp_path / "manual.py").write_text(program)
        assert python(tmp_path / "manual.py") == f"{printed}\n"
    with spillway.temporary_store("64m", spill_dir=tmp_path):
        python("-c", "\n".join(snippets[2:] + snippets_of("python-values.md")))
        python("-c", "\n".join(snippets_of("python-services.md")))


@pytest.fixture
def pyspark(loopback_only, monkeypatch):
    if not shutil.which("java") and "JAVA_HOME" not in os.environ:
        pytest.skip("Spark needs Java")
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    # Compiling less makes a short-lived JVM start sooner.
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:-UsePerfData")
    return pytest.importorskip("pyspark")


@pytest.mark.usefixtures("pyspark")
def test_pyspark_workers_build_one_table():
    arguments = ["--table-mib", "8", "--orders", "10000", "--workers", "2"]
    expected = (np.arange(10000) * 7919 % MIB % 1000).sum()
    output = python(ROOT / "examples/pyspark_lookup.py", *arguments)
    assert output == f"revenue {expected} from 8 tasks; tables built: 1\n"


def test_a_worker_that_leaves_by_os_exit_leaks_no_pin(store):
    script = "import os, spillway; view = spillway.attach().get_bytes('table'); os._exit(0)"
    store.put("table", b"1")
    python("-c", script)
    eventually(lambda: pins(store) == 0 and store.status()["counters"]["reaped_workers"] == 1)


def test_an_address_space_limit_is_named_when_the_store_cannot_be_mapped(store):
    """PySpark applies spark.executor.pyspark.memory as this limit."""
    script = """
import resource, spillway
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (8 << 20),) * 2)
try:
    spillway.attach()
except spillway.Error as error:
    print(error)
"""
    message = python("-c", script)
    assert "address space" in message
    assert "spark.executor.pyspark.memory" in message
