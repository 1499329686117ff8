"""The comparison runner's Python rows, at their smallest."""

import json
from pathlib import Path

import pytest

import spillway
from support import ROOT, python

BIN = Path(spillway.__file__).parents[2] / "bin"

pytestmark = pytest.mark.skipif(not (BIN / "spillway").exists(), reason="needs a build tree")


def compare(rows, scratch, programs=BIN):
    flags = ["--bin", programs, "--spill-dir", scratch, "--repeats", "1", "--shrink", "64"]
    output = python(ROOT / "bench" / "compare.py", "--peers", "--json", "--only", rows, *flags)
    assert not list(scratch.iterdir())
    return json.loads(output)["rows"]


def test_a_row_without_a_peer_is_measured(tmp_path):
    readers, total = compare("readers*", tmp_path)
    assert 0 < readers["spillway"]["median"] < total["spillway"]["median"]


def test_a_transport_is_measured_beside_stock(tmp_path):
    (row,) = compare("transport-stages", tmp_path)
    assert row["spillway"]["median"] > 0
    assert row["reference"]["median"] > 0


def test_a_store_with_no_size_is_measured(tmp_path):
    rows = compare("sizing-fill,sizing-put", tmp_path)
    assert [row["spillway"]["median"] > 0 < row["reference"]["median"] for row in rows] == [
        True
    ] * 2


def test_the_table_of_calls_has_every_method_and_leaves_the_store_as_it_was(spill_dir):
    with spillway.temporary_store("64m", spill_dir=spill_dir) as store:
        store.put_many({f"fill/{index}": b"1" for index in range(10)})
        driver = ROOT / "bench" / "calls" / "python_calls.py"
        output = python(driver, "--store", store.name, "--blocks", "10")
        assert store.keys() == [f"fill/{index}" for index in range(10)]
    rows = [json.loads(line) for line in output.splitlines()]
    assert all(row["ns"] > 0 and ("peer_ns" in row) != ("beneath" in row) for row in rows)
    timed = {row["call"].split(",")[0] for row in rows}
    public = {name for name in dir(spillway.Store) if not name.startswith("_")}
    # A scratch store has no flush, a resize is the command's, and `close` is timed with `attach`.
    assert public - timed == {"flush", "resize", "close", "name", "id"}


def test_a_build_without_the_package_skips_its_rows(tmp_path):
    (row,) = compare("ray-get", tmp_path, programs=tmp_path)
    assert row["result"] == "skipped"
    assert "not built" in row["reason"]
