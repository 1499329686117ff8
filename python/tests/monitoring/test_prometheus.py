"""The metrics, as a Prometheus server scrapes them and answers queries about them."""

import contextlib
import json
import re
import shutil
import subprocess
import urllib.error
import urllib.parse
import urllib.request

import pytest

from support import MIB, eventually, read_in_rounds, served_with_http

pytestmark = pytest.mark.skipif(
    not shutil.which("prometheus"), reason="prometheus is not installed"
)
GROUP = 'a "quoted" \\ 数据 {x="y"}'


class Prometheus:
    def __init__(self, address):
        self._address = address
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def ask(self, what, **params):
        url = f"http://{self._address}/api/v1/{what}?{urllib.parse.urlencode(params)}"
        with self._opener.open(url, timeout=60) as response:
            return json.load(response)["data"]

    def values(self, query, by="job"):
        found = self.ask("query", query=query)["result"]
        return {series["metric"].get(by): float(series["value"][1]) for series in found}

    def await_values(self, query, wanted, by="job"):
        def has_them():
            with contextlib.suppress(urllib.error.HTTPError):  # Until it is ready.
                return self.values(query, by) == wanted

        eventually(has_them)


@contextlib.contextmanager
def scraping(url, directory):
    targets = [{"targets": [urllib.parse.urlsplit(url).netloc]}]
    job = {"job_name": "store", "scrape_interval": "1s", "static_configs": targets}
    (directory / "config.yml").write_text(json.dumps({"scrape_configs": [job]}))
    flags = ["--config.file=config.yml", "--storage.tsdb.path=data"]
    log = directory / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            ["prometheus", *flags, "--web.listen-address=127.0.0.1:0"], cwd=directory, stderr=errors
        ) as server,
    ):
        try:
            listening = re.compile(r"address=(127\.0\.0\.1:[1-9]\d*)")
            eventually(lambda: listening.search(log.read_text()))
            yield Prometheus(listening.search(log.read_text())[1])
        finally:
            server.kill()


def test_prometheus_gets_the_hit_rates_the_curve_and_the_advice(spill_dir, tmp_path):
    with (
        served_with_http("--spill-dir", spill_dir) as (store, url),
        scraping(url, tmp_path) as prometheus,
    ):
        read_in_rounds(store, 32, 2, group=GROUP)
        hits = f"spillway_group_hits_total{{group={json.dumps(GROUP, ensure_ascii=False)}}}"
        prometheus.await_values(hits, {"memory_hit": 32, "disk_hit": 32}, by="result")
        assert prometheus.values("spillway_hit_ratio", by="window")["1m"] == 0.5
        curve = prometheus.values("spillway_estimated_hit_ratio", by="pool_multiple")
        assert [curve[multiple] for multiple in ("0.5", "1", "2", "4")] == [0.25, 0.5, 1, 1]
        assert prometheus.values("spillway_advised_pool_bytes") == {"store": 32 * MIB}
        assert list(prometheus.values("spillway_memory_advice == 1", by="verdict")) == [
            "more_would_help"
        ]
        sentence = store.status()["memory_advice"]["sentence"]
        eventually(lambda: sentence in str(prometheus.ask("metadata")["spillway_memory_advice"]))
        median = "histogram_quantile(0.5, spillway_restore_latency_seconds_bucket)"
        assert prometheus.values(median)["store"] > 0

        store.remove_group(GROUP)
        prometheus.await_values(hits, {})
        assert set(prometheus.values("resets(spillway_gets_total[5m])", by="result").values()) == {
            0
        }
        assert prometheus.values("min_over_time(up[5m])") == {"store": 1}
