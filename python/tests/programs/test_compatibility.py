"""What was written against the last release still works."""

from pathlib import Path

import pytest

import spillway
from support import COMPATIBILITY, passes_its_own_tests, python, snippets_of


def test_its_examples_and_its_manual_run(last_release):
    passes_its_own_tests(last_release, "test_examples.py")
    passes_its_own_tests(last_release, "test_caching.py", "manual")


def test_its_data_set_examples_run(last_release, store):
    pytest.importorskip("torch")
    passes_its_own_tests(last_release, "test_dataset.py", "sample_cache")
    # Its own test of this sample counts hits exactly, and a data set now has records of its own.
    (last_release / "manual.py").write_text(snippets_of(last_release / "docs/python-caching.md")[1])
    python(last_release / "manual.py")
    assert 100 <= store.status()["counters"]["memory_hits"] < 110


def test_its_flags_json_keys_and_metrics_remain(last_release):
    command = Path(spillway.__file__).parent / "bin/spillway"
    today = set(python(COMPATIBILITY / "surface.py", command).splitlines())
    then = (last_release / "surface.txt").read_text().splitlines()
    assert {line.split()[0] for line in then} == {"flag", "json", "metric"}
    assert [line for line in then if line not in today] == []
