import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

import compare
from comparison.chart import latency_chart
from comparison.latency import Latency, pooled_latency
from comparison.model import BenchmarkError, Results, Sample
from comparison.outgrown_probes import as_cached
from comparison.pool_probes import as_watched, counted_instructions
from comparison.rows import ROWS
from comparison.tables import markdown
from comparison.verdicts import judge


def outcome_of(name, ours, reference=(), **how):
    (row,) = (row for row in ROWS if row.name == name)
    results = Results()
    for figure, values in ((row.ours, ours), (row.reference, reference)):
        if figure:
            results.samples[figure.probe, figure.key] = [Sample(v, **how) for v in values]
    return judge(row, results)


class Verdicts(unittest.TestCase):
    def test_less_time_is_more_speed_and_the_median_decides(self):
        outcome = outcome_of("get", [100, 9000, 90], [40_000])
        assert (outcome.ratio, outcome.verdict) == (400, "met")
        assert "100 ns (90.0 to 9,000)" in markdown("", [outcome])
        assert outcome_of("get", [200], [40000]).verdict == "missed"

    def test_a_rate_must_reach_its_share(self):
        assert outcome_of("spill-4m", [475], [500]).verdict == "met"
        assert outcome_of("spill-4m", [474], [500]).verdict == "missed"

    def test_a_cost_must_stay_within_its_bound(self):
        assert outcome_of("get-1m", [250], [100]).verdict == "met"
        assert outcome_of("get-1m", [251], [100]).verdict == "missed"
        assert outcome_of("control", [160]).verdict == "met"
        assert outcome_of("control", [161]).verdict == "missed"
        assert outcome_of("attach", [1]).verdict == "missed"

    def test_memory_is_compared_as_bytes(self):
        assert "0.25x the bytes" in markdown("", [outcome_of("dask-memory", [512], [2048])])

    def test_data_that_missed_the_device_meets_no_target(self):
        outcome = outcome_of("spill-4m", [5000], [500], reached_device=False)
        assert outcome.verdict == "void"

    def test_one_slow_repeat_misses_a_bound_on_the_slowest(self):
        assert outcome_of("full-slowest-put", [1, 1, 5]).verdict == "met"
        assert outcome_of("full-slowest-put", [1, 1, 5.1]).verdict == "missed"

    def test_throughput_that_falls_with_more_processes_is_never_met(self):
        for name in ("get-2", "put-remove-2", "put-remove-16", "batch-2"):
            assert outcome_of(name, [101], [100]).verdict != "met"

    def test_a_get_must_keep_its_lead_over_lmdb(self):
        assert outcome_of("lmdb-get", [100], [170]).verdict == "met"
        assert outcome_of("lmdb-get", [100], [169]).verdict == "missed"

    def test_a_lock_that_was_poorly_watched_meets_no_target(self):
        seen = Sample(0.5, histogram={500_000: 1}, max_ns=500_000)
        for holds, blind, verdict in (
            (seen, 0.1, "met"),
            (seen, 0.2, "void"),
            (Sample(0), 0, "void"),
        ):
            flaw = as_watched(holds, blind).flaw
            assert outcome_of("full-lock", [holds.value], flaw=flaw).verdict == verdict

    def test_reads_through_a_page_cache_in_the_wrong_state_meet_no_target(self):
        for cache, share, verdict in (
            ("warm", 1, "met"),
            ("warm", 0.9, "void"),
            ("cold", 0, "met"),
            ("cold", 0.1, "void"),
        ):
            flaw = as_cached(Sample(1), cache, share).flaw
            assert outcome_of(f"{cache}-150k", [1], [2], flaw=flaw).verdict == verdict

    def test_a_profile_that_counted_nothing_gives_no_figure(self):
        assert counted_instructions("events: Ir\ntotals: 1700\n") == 1700
        with self.assertRaises(BenchmarkError):  # noqa: PT027 - this file runs without pytest
            counted_instructions("events: Ir\ntotals: 0\n")


class Latencies(unittest.TestCase):
    def test_percentiles_are_over_the_operations_of_all_repeats(self):
        quick = Sample(0, histogram={100: 50, 200: 10}, max_ns=190)
        slow = Sample(0, histogram={200: 38, 900: 1, 5000: 1}, max_ns=4900)
        assert pooled_latency([quick, slow]) == Latency(100, 900, 4900)
        assert pooled_latency([quick]) == Latency(100, 190, 190)
        assert pooled_latency([Sample(1)]) is None

    def test_the_table_shows_them(self):
        histogram = {400: 90, 2500: 9, 7_100_000: 1}
        outcome = outcome_of("full-slowest-get", [7], histogram=histogram, max_ns=7_000_000)
        assert "p50 400 ns, p99 2.50 us, max 7.00 ms" in markdown("", [outcome])


class Chart(unittest.TestCase):
    def test_slow_writes_lift_the_right_of_the_curve(self):
        samples = [Sample(0, histogram={1000: 95, 1_000_000: 5})]
        svg = ElementTree.fromstring(latency_chart(Results({("spill-4m", "write"): samples})))
        (curve,) = (line for line in svg if line.get("stroke-width") == "2")
        heights = [float(point.split(",")[1]) for point in curve.get("points").split()]
        assert len(set(heights)) == 2
        assert heights[-1] < heights[0]


class Command(unittest.TestCase):
    def compare(self, rows):
        with tempfile.TemporaryDirectory() as scratch:
            flags = ["--bin", os.environ["BENCH_BIN"], "--spill-dir", scratch, "--repeats", "1"]
            flags += ["--peers", "--json", "--plasma-prefix", scratch, "--only", rows]
            done = subprocess.run(
                [sys.executable, "-B", compare.__file__, *flags],
                capture_output=True,
                text=True,
                check=False,
            )
            assert list(Path(scratch).iterdir()) == []
        return done

    def test_a_missing_peer_is_skipped_and_our_figure_still_given(self):
        done = self.compare("get")
        assert done.returncode == 0, done.stderr
        (row,) = json.loads(done.stdout)["rows"]
        assert (row["result"], row["reference"]) == ("skipped", None)
        assert row["spillway"]["median"] > 0

    def test_an_unknown_row_is_refused(self):
        done = self.compare("nothing")
        assert done.returncode == 2
        assert "no row matches 'nothing'" in done.stderr


if __name__ == "__main__":
    unittest.main()
