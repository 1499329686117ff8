"""What was written against release 0.1.0 still works."""

import subprocess
from pathlib import Path

import pytest

import spillway
from support import ROOT, python

COMPATIBILITY = ROOT / "tests/compatibility"


@pytest.fixture
def first_release(tmp_path):
    subprocess.run(["tar", "-C", tmp_path, "-xzf", COMPATIBILITY / "0.1.0.tar.gz"], check=True)
    return tmp_path


def test_its_examples_and_its_manual_pass_its_own_tests(first_release):
    assert " passed" in python("-m", "pytest", first_release / "python/tests/test_examples.py")


def test_its_flags_json_keys_and_metrics_remain(first_release):
    command = Path(spillway.__file__).parent / "bin/spillway"
    today = set(python(COMPATIBILITY / "surface.py", command).splitlines())
    then = (first_release / "surface.txt").read_text().splitlines()
    assert {line.split()[0] for line in then} == {"flag", "json", "metric"}
    assert [line for line in then if line not in today] == []
