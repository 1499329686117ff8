"""The Google Benchmark programs."""

import json
import subprocess
from collections.abc import Iterator, Sequence

from .model import BenchmarkError, Setup
from .programs import Command, output_of, words


def _commands(setup: Setup, repeats: int, only: Sequence[str]) -> Iterator[Command]:
    flags = [f"--benchmark_repetitions={repeats}", "--benchmark_enable_random_interleaving=true"]
    flags.append("--benchmark_display_aggregates_only=true")
    if only:
        flags.append(f"--benchmark_filter={'|'.join(only)}")
    yield [setup.bin / "spillway_bench", *flags, setup.spill_dir]
    if (heap := setup.bin / "heap_bench").exists():
        store: Command = ["--memory", "1g", "--spill-dir", setup.spill_dir]
        yield [setup.spillway, "run", *store, "--", heap, *flags]


def run_suite(setup: Setup, repeats: int, only: Sequence[str], as_json: bool) -> None:
    commands = _commands(setup, repeats, only)
    if not as_json:
        for command in commands:
            if status := subprocess.run(words(command), check=False).returncode:
                raise BenchmarkError(f"{command[0]} ended with status {status}")
        return
    outputs = [output_of([*command, "--benchmark_format=json"]) for command in commands]
    # A program of which no case matches prints nothing.
    reports = [json.loads(output) for output in outputs if output.strip()]
    if not reports:
        raise BenchmarkError(f"no benchmark matches {','.join(only)}")
    cases = [case for report in reports for case in report["benchmarks"]]
    print(json.dumps({"context": reports[0]["context"], "benchmarks": cases}, indent=2))
