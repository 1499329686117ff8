"""Work on the disk: `spillway bench spill`, fio, and a file per block."""

import json
import os
import resource
import statistics
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from . import pool_probes
from .model import GIB, KIB, MIB, BenchmarkError, PeerMissingError, Sample, Setup
from .programs import Command, compiled_driver, find_program, output_of

POOL = 256 * MIB
LONG_RUN = 4 * GIB
SHORT_RUN = GIB
SMALL_READS_SPAN = 256 * MIB  # As in `spillway_probe`.
RANDOM_SECONDS = 2  # As in `spillway bench spill`.
# fio's ordinary ways to make one small read at a time, and many. The fastest counts.
ALONE = (("--ioengine=psync",), ("--iodepth=1",))
DEEP = (
    ("--iodepth=64",),
    ("--iodepth=256", "--iodepth_batch_submit=32", "--iodepth_batch_complete_max=256"),
)
SEQUENTIAL = ("--bs=1m", "--iodepth=16")
WRITING = ("--rw=write", "--end_fsync=1", *SEQUENTIAL)


@contextmanager
def _quiet_disk(setup: Setup) -> Iterator[Path]:
    """A new directory, once the deletions of the last probe are out of the way."""
    with setup.disk_scratch() as directory:
        os.sync()
        yield directory


def _output_and_device_bytes(command: Command) -> tuple[str, int]:
    """Also returns the bytes that the kernel counted the command moving to and from devices."""

    def sectors() -> int:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_inblock + usage.ru_oublock

    before = sectors()
    output = output_of(command)
    return output, (sectors() - before) * 512


def _latency(report: dict[str, Any], reached_device: bool | None) -> Sample:
    histogram = {bucket["upper_ns"]: bucket["count"] for bucket in report["buckets"]}
    return Sample(
        report["p99_ns"] / 1e3, reached_device, histogram=histogram, max_ns=report["max_ns"]
    )


@dataclass(frozen=True)
class Spill:
    """Its keys are the phases, each also with "-cpu", and the latencies "write", "put", "empty"."""

    block_size: int
    total: int
    workers: int = 1
    backend: str = "io_uring"
    direct: bool = True
    share_of_disk_speed: float | None = None

    def __call__(self, setup: Setup, wanted: Set[str]) -> dict[str, Sample]:
        rate = self._offered_mib_per_second(setup)
        with _quiet_disk(setup) as directory:
            flags: Command = [*self._flags(setup, wanted, rate), "--spill-dir", directory]
            report = json.loads(output_of([setup.spillway, "bench", "spill", *flags, "--json"]))
        reached = report["spill"]["reached_device"]
        samples = {
            "write": _latency(report["spill"]["latency"], reached),
            "put": _latency(report["put"]["latency"], reached),
            "empty": _latency(report["put"]["empty_pool_latency"], None),
        }
        for name in ("spill", "restore", "random"):
            if phase := report[name]:
                samples[name] = Sample(phase["mib_per_second"], phase["reached_device"])
                cpu = phase["coordinator_cpu_seconds_per_gib"] + phase["reader_cpu_seconds_per_gib"]
                samples[f"{name}-cpu"] = Sample(cpu, phase["reached_device"])
        flaw = self._flaw(report, rate)
        return {key: replace(sample, flaw=flaw) for key, sample in samples.items()}

    def _offered_mib_per_second(self, setup: Setup) -> float | None:
        if self.share_of_disk_speed is None:
            return None
        speeds = [sample.value for sample in setup.results.of("fio", "write")]
        if not speeds:
            raise PeerMissingError("the disk's speed is not known without fio")
        return statistics.median(speeds) * self.share_of_disk_speed

    def _flags(self, setup: Setup, wanted: Set[str], rate: float | None) -> Iterator[str | int]:
        yield from ("--memory", max(setup.shrunk(POOL), 4 * self.block_size * self.workers))
        yield from ("--block-size", self.block_size, "--total", setup.shrunk(self.total))
        yield from ("--workers", self.workers)
        yield from ("--io", "threads" if self.backend == "threads" else "auto")
        yield from ("--spill-mode", "auto" if self.direct else "buffered")
        if rate is not None:
            yield from ("--rate", round(rate * MIB))
        for phase in ("restore", "random"):
            if not {phase, f"{phase}-cpu"} & wanted:
                yield from ("--skip", phase)

    def _flaw(self, report: dict[str, Any], rate: float | None) -> str | None:
        if (report["backend"], report["direct"]) != (self.backend, self.direct):
            return (
                f"fell back to {report['backend']}, {'direct' if report['direct'] else 'buffered'}"
            )
        if rate is not None and report["put"]["mib_per_second"] < 0.95 * rate:
            return "fell behind the offered rate"
        return None


def _fio_report(
    directory: Path, huge: bool, direction: str, size: int, flags: Command
) -> tuple[dict[str, Any], bool]:
    """Also says whether the bytes reached the device."""
    # fio takes an unescaped colon for the start of another file name.
    file = str(directory / "fio").replace(":", r"\:")
    common = ["--name=job", "--direct=1", "--output-format=json"]
    if not any(str(flag).startswith("--ioengine=") for flag in flags):
        common.append("--ioengine=io_uring")
    command = [find_program("fio"), *common, f"--filename={file}", f"--size={size}", *flags]
    tunables = f"GLIBC_TUNABLES=glibc.malloc.hugetlb={int(huge)}"
    output, device_bytes = _output_and_device_bytes(["env", tunables, *command])
    (job,) = json.loads(output[output.index("{") :])["jobs"]
    done = job[direction]
    return done, device_bytes >= 0.95 * done["io_bytes"]


def _fio_job(directory: Path, huge: bool, direction: str, size: int, flags: Command) -> Sample:
    done, reached = _fio_report(directory, huge, direction, size, flags)
    return Sample(done["bw_bytes"] / MIB, reached)


def _require_fio(directory: Path) -> None:
    try:
        _fio_job(directory, False, "write", MIB, WRITING)
    except BenchmarkError as error:
        reason = str(error).splitlines()[-1]
        raise PeerMissingError(f"fio has no direct io_uring here: {reason}") from error
    (directory / "fio").unlink()


def fio(setup: Setup, wanted: Set[str], huge: bool = True) -> dict[str, Sample]:
    """Its keys are "write", "read" and "random".

    Buffers on huge pages, as our pools are, make far fewer segments per request. Beside fio's
    usual small pages, that alone would flatter us.
    """
    at_random = ["--rw=randread", "--bs=128k", "--iodepth=8", f"--runtime={RANDOM_SECONDS}"]
    random_span = setup.shrunk(SHORT_RUN + POOL)
    size = random_span if wanted == {"random"} else setup.shrunk(LONG_RUN)
    with _quiet_disk(setup) as directory:
        _require_fio(directory)
        samples = {"write": _fio_job(directory, huge, "write", size, WRITING)}
        if "read" in wanted:
            samples["read"] = _fio_job(directory, huge, "read", size, ["--rw=read", *SEQUENTIAL])
        if "random" in wanted:
            samples["random"] = _fio_job(directory, huge, "read", random_span, at_random)
    return samples


def fio_small_reads(setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    """Random reads of 4 KiB, in microseconds.

    "median", "mean" and "p99" are of one read at a time, and "each" is the time for each of many.
    """
    reading = ["--rw=randread", "--bs=4k", f"--runtime={RANDOM_SECONDS}", "--lat_percentiles=1"]

    def fastest(ways: Iterable[Command]) -> tuple[dict[str, Any], bool]:
        runs = (
            _fio_report(directory, True, "read", SMALL_READS_SPAN, [*reading, *way]) for way in ways
        )
        return max(runs, key=lambda run: run[0]["iops"])

    with _quiet_disk(setup) as directory:
        _require_fio(directory)
        _fio_job(directory, True, "write", SMALL_READS_SPAN, WRITING)
        (alone, alone_reached), (deep, deep_reached) = fastest(ALONE), fastest(DEEP)
    times = alone["lat_ns"]
    return {
        "median": Sample(times["percentile"]["50.000000"] / 1e3, alone_reached),
        "mean": Sample(times["mean"] / 1e3, alone_reached),
        "p99": Sample(times["percentile"]["99.000000"] / 1e3, alone_reached),
        "each": Sample(1e6 / deep["iops"], deep_reached),
    }


def spilled_gets(case: str, setup: Setup, wanted: Set[str]) -> dict[str, Sample]:
    os.sync()
    samples = pool_probes.timed(case, setup, wanted)
    reached = samples.pop("reached").value > 0
    return {key: replace(sample, reached_device=reached) for key, sample in samples.items()}


def file_per_block(setup: Setup, _wanted: Set[str]) -> dict[str, Sample]:
    driver = compiled_driver(setup.bin, "file_per_block")
    total = setup.shrunk(SHORT_RUN)
    with _quiet_disk(setup) as directory:
        output, device_bytes = _output_and_device_bytes([driver, directory, 4 * KIB, total])
    return {"write": Sample(float(output), device_bytes >= 0.95 * total)}
