#!/usr/bin/env python3
"""Runs the Google Benchmark suite or, with --peers, measures Spillway beside its peers."""

import argparse
import os
import signal
import sys
import textwrap
from fnmatch import fnmatchcase
from pathlib import Path

from comparison import tables
from comparison.chart import latency_chart
from comparison.model import BenchmarkError, Setup
from comparison.programs import ROOT
from comparison.rows import ROWS, Row
from comparison.schedule import measure
from comparison.suite import run_suite
from comparison.verdicts import judge

GUIDE = """\
./dev bench builds the programs and passes its flags on. Use an idle machine,
and a disk with 5 GiB free. docs/performance.md has the method.

  ./dev bench                 the Google Benchmark suite
  ./dev bench --peers         every row, which takes about two hours
  ./dev bench --peers --only get,'spill-*' --repeats 1

The suite runs the same workloads over more block sizes, block counts and
processes, and then the task heap's. They time themselves in forked workers, so
read its Time column and not CPU.

./dev installs LMDB, Valgrind, Dask and PySpark. The rows of a missing peer say
"skipped", and these peers are yours to install:

  Plasma   micromamba create -p "$PLASMA_PREFIX" -c conda-forge pyarrow=11
  Redis    Debian's redis-server and libhiredis-dev
  fio      Debian's fio
  Ray      build/venv/bin/pip install ray, once ./dev test has made that
  torch    ./dev test-torch

"""


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1")
    return int(text)


def directory(text: str) -> Path:
    if not Path(text).is_dir():
        raise argparse.ArgumentTypeError(f"{text!r} is not a directory")
    return Path(text).resolve()


def make_parser() -> argparse.ArgumentParser:
    rows = ", ".join(row.name for row in ROWS)
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=GUIDE + textwrap.fill(f"Rows: {rows}.", 79, break_on_hyphens=False),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    built = str(ROOT / "build" / "release" / "bin")
    add("--bin", type=directory, default=built, metavar="DIR", help="where the programs are")
    add("--peers", action="store_true", help="compare with Plasma, LMDB, fio, Ray and others")
    add("--json", action="store_true", help="print JSON, with every sample")
    add("--repeats", type=count, default=3, metavar="N", help="default 3")
    add(
        "--only",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="ROWS",
        help="row names or patterns, such as get,'spill-*'; without --peers, benchmark filters",
    )
    add("--spill-dir", type=directory, default="/var/tmp", metavar="DIR", help="the disk to use")
    add("--chart", type=Path, metavar="FILE", help="with --peers, draw spill latency as an SVG")
    add(
        "--plasma-prefix",
        type=lambda text: Path(text).resolve(),
        default=os.environ.get("PLASMA_PREFIX") or None,
        metavar="DIR",
        help="a conda environment with pyarrow 11 (default $PLASMA_PREFIX)",
    )
    add(
        "--shrink",
        type=int,
        choices=(1, 2, 4, 8, 16, 32, 64),
        default=1,
        help="with --peers, divide sizes on disk and large arrays by this, for a quick look",
    )
    return parser


def chosen_rows(parser: argparse.ArgumentParser, patterns: list[str]) -> list[Row]:
    for pattern in patterns:
        if not any(fnmatchcase(row.name, pattern) for row in ROWS):
            parser.error(f"no row matches {pattern!r}; --help lists them")
    return [row for row in ROWS if any(fnmatchcase(row.name, p) for p in patterns or ["*"])]


def compare(setup: Setup, rows: list[Row], options: argparse.Namespace) -> None:
    figures = [figure for row in rows for figure in (row.ours, row.reference) if figure]
    measure(setup, figures, options.repeats)
    render = tables.as_json if options.json else tables.markdown
    outcomes = [judge(row, setup.results) for row in rows]
    print(render(tables.describe_run(setup, options.repeats), outcomes))
    if options.chart:
        chart = latency_chart(setup.results)
        if chart is None:
            raise BenchmarkError("there is nothing to chart: add the rows 'spill-*' or paced")
        options.chart.write_text(chart)


def main() -> int:
    parser = make_parser()
    options = parser.parse_args()
    if options.chart and not (options.peers and options.chart.parent.is_dir()):
        parser.error("--chart needs --peers, and a file in a directory that exists")
    setup = Setup(options.bin, options.spill_dir, options.plasma_prefix, options.shrink)
    # Unwinding stops the servers and removes the files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.peers:
            compare(setup, chosen_rows(parser, options.only), options)
        else:
            run_suite(setup, options.repeats, options.only, options.json)
    except (BenchmarkError, OSError) as error:
        print(f"\n{parser.prog}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0


if __name__ == "__main__":
    sys.exit(main())
