"""The rows of the comparison: what is set beside what, and the target."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from .model import Figure

RATE = "MiB/s"
SIZE = "MiB"


class Goal(Enum):
    FASTER = "at least"  # Our speed, as a multiple of the reference's.
    COSTS = "at most"  # Our time or size, as a multiple of the reference's.
    AT_MOST = "no more than"  # Our figure itself.
    UNDER = "under"
    NEVER_OVER = "never over"  # Our figure in its worst repeat, where the others take the median.


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    ours: Figure
    reference: Figure | None
    goal: Goal = Goal.FASTER
    bound: float | None = None  # None for a row that only informs.


def _ours(case: str, unit: str = "ns", label: str = "") -> Figure:
    return Figure(f"spillway/{case}", "value", unit, label)


def _plasma(case: str, unit: str = "ns") -> Figure:
    return Figure(f"plasma/{case}", "value", unit, "Plasma")


def _fio(key: str) -> Figure:
    return Figure("fio", key, RATE, "fio")


GET = "Get and release, 1 KiB"
GET_2 = "Gets from 2 processes"
PUT = "Create, copy and seal, 1 KiB"
PUT_LARGE = "First puts into a new store, 4 MiB"


def _put_remove(processes: int) -> str:
    return f"Put and remove, 1 KiB, {processes} process{'es' if processes > 1 else ''}"


def _speed_rows() -> Iterator[Row]:
    yield Row("get", GET, _ours("get"), _plasma("get"), bound=300)
    yield Row("put", PUT, _ours("put"), _plasma("put"), bound=150)
    large = _ours("put-large", RATE)
    yield Row("put-large", PUT_LARGE, large, _ours("memcpy", RATE, "memcpy"), bound=0.9)
    yield Row("put-large-plasma", PUT_LARGE, large, _plasma("put-large", RATE), bound=5)
    work = "A cache line's way from one process to another"
    yield Row("line-transfer", work, _pool("line-transfer"), None)
    yield Row("get-2", GET_2, _ours("get-2"), _ours("get", label="1 process"), bound=1.7)
    yield Row("lmdb-get-2", GET_2, _ours("get-2"), Figure("lmdb/get-2", "value", "ns", "LMDB"))
    alone = _ours("put-remove", label="1 process")
    for processes in (2, 16):
        case = f"put-remove-{processes}"
        yield Row(case, _put_remove(processes), _ours(case), alone)
    work = "Moved by compaction under churn"
    yield Row("churn", work, _ours("churn", "bytes per byte put"), None, Goal.UNDER, 1)


def _small_read_rows() -> Iterator[Row]:
    for name, key, ours, bound in (
        ("spilled-get", "median", "value", 1.1),
        ("spilled-get-mean", "mean", "mean", 1.1),
        ("spilled-get-p99", "p99", "p99", None),
    ):
        work = f"Get of a spilled 4 KiB block, page cache cold, {key}"
        alone = Figure("fio-small-reads", key, "us", "fio at depth 1")
        yield Row(name, work, Figure("spilled-get", ours, "us"), alone, Goal.COSTS, bound)
    deep = Figure("fio-small-reads", "each", "us", "fio's 4 KiB reads at depth 64 or 256")
    for case, how in (("spilled-batch", ""), ("spilled-batch-private", " without promotion")):
        work = f"`get_many` of 256 random spilled 1 KiB blocks{how}, for each"
        yield Row(case, work, Figure(case, "value", "us"), deep, bound=0.9)


def _outgrown_rows() -> Iterator[Row]:
    def sides(case: str, readers: str) -> tuple[Figure, Figure]:
        lmdb = Figure(f"lmdb-reads/{case}", readers, "us", "LMDB")
        return Figure(f"reads/{case}", readers, "us"), lmdb

    for name, size, bound in (
        ("1k", "1 KiB", 0.6),
        ("16k", "16 KiB", 0.5),
        ("150k", "150 kB", 0.5),
        ("4m", "4 MiB", 0.5),
    ):
        case = f"warm-{name}"
        work = f"Random gets of {size}, 640 MiB through 256 MiB, page cache warm"
        yield Row(case, work, *sides(case, "1"), bound=bound)
        both, lmdb = sides(case, "2")
        alone = Figure(both.probe, "1", "us", "1 reader")
        yield Row(f"{case}-2", "The same from two readers", both, alone, bound=1.6)
        yield Row(f"{case}-2-lmdb", "The same from two readers", both, lmdb)
    work = "Random gets of 150 kB, page cache cold"
    yield Row("cold-150k", work, *sides("cold-150k", "1"), bound=2)
    ungrouped = _pool("group-none", "us", "in no group")
    for name, where in (
        ("full", "a group that fills the pool"),
        ("second", "that group and a second in turn"),
        ("turns", "two groups that have filled it in turn"),
    ):
        work = f"CPU time of a put of 128 bytes into {where}"
        yield Row(f"group-{name}", work, _pool(f"group-{name}", "us"), ungrouped, Goal.COSTS, 2)


def _sizing_rows() -> Iterator[Row]:
    def growth(key: str, unit: str, label: str = "") -> Figure:
        return Figure("pool/growth", key, unit, label)

    work = "An empty store with no size"
    yield Row("sizing-empty", work, growth("empty", SIZE), None, Goal.AT_MOST, 32)
    for name, size, bound in (("1k", "1 KiB", 2), ("150k", "150 kB", 1)):
        ours = Figure(f"reads/roomy-{name}", "1", "us")
        lmdb = Figure(f"lmdb-reads/roomy-{name}", "1", "us", "LMDB")
        work = f"Random gets of {size} among 4 GiB, with no size"
        yield Row(f"sizing-gets-{name}", work, ours, lmdb, bound=bound)
    touch = growth("touch", RATE, "new private huge pages")
    yield Row(
        "sizing-fill", "Filling 2 GiB as the pool grows", growth("fill", RATE), touch, bound=0.8
    )
    work = "Until its memory is back after their removal"
    yield Row("sizing-return", work, growth("return", "s"), None, Goal.AT_MOST, 10)
    for key, what in (("unwritten", "must be written"), ("copied", "have a copy on disk")):
        ours = Figure("pool/giving-way", key, RATE)
        work = f"Giving way, with blocks that {what}"
        yield Row(f"sizing-{key}", work, ours, _fio("write"), bound=1)
    for call in ("put", "get"):
        given = Figure("pool/steady", f"given-{call}", "ns", "with a size")
        work = f"A {call} of 1 KiB in a steady store with no size"
        yield Row(
            f"sizing-{call}", work, Figure("pool/steady", call, "ns"), given, Goal.COSTS, 1.03
        )


def _disk_rows() -> Iterator[Row]:
    sizes = {"64k": "64 KiB", "4m": "4 MiB"}
    for name, size in sizes.items():
        ours = Figure(f"spill-{name}", "spill", RATE)
        yield Row(f"spill-{name}", f"Spill, {size} blocks", ours, _fio("write"), bound=0.95)
    small = Figure("spill-4k", "spill", RATE)
    files = Figure("file-per-block", "write", RATE, "a file per block")
    yield Row("spill-4k", "Spill, 4 KiB blocks", small, _fio("write"), bound=0.8)
    yield Row("spill-4k-files", "Spill, 4 KiB blocks", small, files, bound=3)
    cpu = Figure("spill-4k", "spill-cpu", "s/GiB")
    yield Row("spill-4k-cpu", "Coordinator's CPU time, 4 KiB blocks", cpu, None, Goal.AT_MOST, 0.5)
    yield from _small_read_rows()
    for name, size in sizes.items():
        ours = Figure(f"spill-{name}", "restore", RATE)
        work = f"Restore with prefetch, {size} blocks"
        yield Row(f"restore-{name}", work, ours, _fio("read"), bound=0.85)
    for phase, key, work in (("spill", "write", "Spill"), ("restore", "read", "Restore")):
        plain = Figure("fio-small-pages", key, RATE, "fio on small pages")
        ours = Figure("spill-4m", phase, RATE)
        yield Row(f"{phase}-4m-small-pages", f"{work}, 4 MiB blocks", ours, plain)
    work = "Random gets of spilled 128 KiB blocks, 8 workers"
    yield Row("random", work, Figure("random", "random", RATE), _fio("random"), bound=0.7)
    work = "p99 of a 1 MiB put into a full pool, at half the disk's speed"
    empty = Figure("paced", "empty", "us", "empty pool")
    yield Row("paced", work, Figure("paced", "put", "us"), empty, Goal.COSTS, 3)


def _persistence_rows() -> Iterator[Row]:
    work = "Loading 1,000,000 rows of 1 KiB and flushing"
    for mode, label in (("plain", "LMDB"), ("writemap", "LMDB, writable map")):
        lmdb = Figure(f"lmdb-load/{mode}", "load", "s", label)
        yield Row(f"persist-load-{mode}", work, Figure("persist/load", "load", "s"), lmdb, bound=1)
    reopen = Figure("persist/load", "reopen", "s")
    yield Row("persist-reopen", "Reopening them", reopen, None, Goal.AT_MOST, 3)
    ours = Figure("persist/spill", "rate", RATE)
    scratch = Figure("persist/spill-scratch", "rate", RATE, "without")
    yield Row("persist-spill", "Spill with `--persist`, 64 KiB blocks", ours, scratch, bound=0.9)
    for name, size in (("1k", "1 KiB"), ("64k", "64 KiB")):
        peak = Figure(f"persist/replace-{name}", "peak", "times the live bytes")
        work = f"Most disk in use under endless replacement, {size} blocks"
        yield Row(f"persist-replace-{name}", work, peak, None, Goal.NEVER_OVER, 2)
    for name, size in (("100k", "100 kB"), ("1m", "1 MiB")):
        work = f"Evicting cache at its limit, {size} blocks"
        rate = Figure(f"persist/cache-{name}", "rate", RATE)
        yield Row(f"persist-cache-{name}", f"{work}: puts", rate, ours)
        written = Figure(f"persist/cache-{name}", "written", "bytes for each byte put")
        yield Row(
            f"persist-cache-{name}-written", f"{work}: writes", written, None, Goal.AT_MOST, 2
        )


def _scale_rows() -> Iterator[Row]:
    for case, work in (("get", "Get"), ("evict", "Put that evicts"), ("refuse", "Refused put")):
        few = _ours(f"{case}-100k", label="100,000 blocks")
        many = _ours(f"{case}-1m")
        yield Row(f"{case}-1m", f"{work}, 1,000,000 blocks", many, few, Goal.COSTS, 2.5)
    work = "Control memory, 32-byte names"
    yield Row("control", work, _ours("control", "bytes per block"), None, Goal.AT_MOST, 160)
    yield Row("attach", "Attach", _ours("attach", "ms"), None, Goal.UNDER, 1)
    yield Row("start", "Start with a 1 GiB pool", _ours("start", "ms"), None, Goal.UNDER, 500)
    yield Row("idle", "Idle coordinator", _ours("idle", "wake-ups/s"), None, Goal.AT_MOST, 0)


def _pool(case: str, unit: str = "ns", label: str = "") -> Figure:
    return Figure(f"pool/{case}", "value", unit, label)


def _small_block_rows() -> Iterator[Row]:
    for call, work, ours, bound in (
        ("put", "Put, 1 KiB", _pool("put"), 9),
        ("get", GET, _ours("get"), 1.7),
    ):
        lmdb = Figure(f"lmdb/{call}", "value", "ns", "LMDB")
        yield Row(f"lmdb-{call}", work, ours, lmdb, bound=bound)
        for peer in ("LMDB", "Plasma", "Redis"):
            tail = Figure(f"{peer.lower()}/{call}-p99", "value", "ns", peer)
            yield Row(f"{peer.lower()}-{call}-p99", f"{work}, p99", _pool(f"{call}-p99"), tail)
    for call, work, most in (
        ("put", "Put, 1 KiB", 1700),
        ("create", PUT, None),
        ("get", GET, None),
    ):
        counted = Figure(f"callgrind/{call}", "value", "instructions")
        yield Row(f"instructions-{call}", work, counted, None, Goal.AT_MOST, most)
    work = "`put_many` of 256 blocks of 1 KiB"
    yield Row("batch", work, _pool("batch"), _pool("batch-memcpy", label="memcpy"), Goal.COSTS, 2.5)
    alone = _pool("batch", label="1 process")
    yield Row("batch-2", f"{work}, 2 processes", _pool("batch-2"), alone, bound=1.5)


def _full_pool_rows() -> Iterator[Row]:
    plain = _pool("room", label="with room")
    for name, blocks, bound in (("100k", "100,000", 2), ("1m", "1,000,000", 2.5)):
        work = f"Put that evicts after random gets, {blocks} blocks"
        yield Row(f"full-evict-{name}", work, _pool(f"evict-{name}"), plain, Goal.COSTS, bound)
    for call in ("put", "get", "remove", "remove-group"):
        work = f"Slowest `{call.replace('-', '_')}` in CPU time, 1,000,000 blocks"
        slowest = Figure("pool/calls", call, "ms")
        yield Row(f"full-slowest-{call}", work, slowest, None, Goal.NEVER_OVER, 5)
    for case, during in (("lock", "those calls"), ("lock-check", "`check`")):
        work = f"Longest hold of the lock during {during}"
        longest = Figure(f"watch/{case}", "value", "ms")
        yield Row(f"full-{case}", work, longest, None, Goal.NEVER_OVER, 1)
    work = "256 KiB puts among a million 256-byte blocks read at random"
    in_order = _pool("large-in-order", RATE, "read in order")
    yield Row("full-large", work, _pool("large-random", RATE), in_order, bound=0.1)


def _writer_rows() -> Iterator[Row]:
    for case, work, bounds in (
        ("replace", "Replacing with room", (1.5, 1.6)),
        ("evicting", "Puts that evict", (1.3, 1.6)),
        ("fill", "Filling and emptying", (None, None)),
        ("grouped", "Replacing in a group", (1.5, 1.6)),
        ("creating", "Replacing through a writer", (None, None)),
    ):
        for kib, bound in zip((1, 16), bounds, strict=True):
            name, probe, what = (
                f"writers-{case}-{kib}k",
                f"{case}-{kib << 10}",
                f"{work}, {kib} KiB",
            )
            two, alone = _pool(f"{probe}-2"), _pool(f"{probe}-1", label="1 process")
            yield Row(f"{name}-2", f"{what}, 2 processes", two, alone, bound=bound)
            many, most = _pool(f"{probe}-16"), bound and 1
            two = _pool(f"{probe}-2", label="2 processes")
            yield Row(f"{name}-16", f"{what}, 16 processes", many, two, bound=most)
            least = Figure(many.probe, "least", "times the mean")
            yield Row(f"{name}-least", "The fewest calls among them", least, None)
            stops = _pool(f"{probe}-stops", "%")
            work_held_up = f"{what}: stops of a writer that hold up another"
            yield Row(f"{name}-stops", work_held_up, stops, None, Goal.AT_MOST, bound and 5)
            in_lock = Figure(stops.probe, "in-lock", "%")
            yield Row(f"{name}-in-lock", "Those that find it with the lock", in_lock, None)


def _c_rows() -> Iterator[Row]:
    for call, work in (("get", GET), ("put", "Put, 1 KiB")):
        from_c, from_cpp = Figure(f"c/{call}", "c", "ns"), Figure(f"c/{call}", "cpp", "ns", "C++")
        yield Row(f"c-{call}", f"{work}, from C", from_c, from_cpp, Goal.COSTS, 1.1)


def _heap_rows() -> Iterator[Row]:
    cases = [
        (f"heap-{pattern}-{threads}", f"64 B to 4 KiB {how}, {whom}", "mimalloc", 1.2)
        for pattern, how in (("churn", "replaced at random"), ("batch", "freed in batches"))
        for threads, whom in ((1, "1 thread"), (2, "2 threads"))
    ]
    cases.append(("arrow", "Building and aggregating an Arrow table, a row", "Arrow's pool", 1.1))
    for case, work, label, bound in cases:
        ours = Figure(f"heap/{case}", "ours", "ns")
        reference = Figure(ours.probe, "reference", "ns", label)
        yield Row(case.replace("arrow", "heap-arrow"), work, ours, reference, Goal.COSTS, bound)


def _redis_rows() -> Iterator[Row]:
    cases = {"get": GET, "get-2": GET_2, "put": PUT, "put-large": PUT_LARGE}
    cases["put-remove"] = _put_remove(1)
    cases |= {f"put-remove-{processes}": _put_remove(processes) for processes in (2, 16)}
    for case, work in cases.items():
        unit = RATE if case == "put-large" else "ns"
        redis = Figure(f"redis/{case}", "value", unit, "Redis")
        yield Row(f"redis-{case}", work, _ours(case, unit), redis)


def _variant_rows() -> Iterator[Row]:
    for variant, default in (("threads", "io_uring"), ("buffered", "direct")):
        for phase in ("spill", "restore"):
            for key, what, unit, goal in (
                (phase, phase.capitalize(), RATE, Goal.FASTER),
                (f"{phase}-cpu", f"CPU time to {phase}", "s/GiB", Goal.COSTS),
            ):
                ours = Figure("default", key, unit, default)
                other = Figure(variant, key, unit, variant)
                yield Row(f"{variant}-{key}", f"{what}, 64 KiB blocks", ours, other, goal)


def _python_row(
    name: str, work: str, ours: Figure, peer: tuple[str, str], bound: float | None = None
) -> Row:
    """The peer, a probe and a label, does the same work and so has the same key and unit."""
    reference = Figure(peer[0], ours.key, ours.unit, peer[1])
    return Row(name, work, ours, reference, Goal.COSTS if ours.unit == SIZE else Goal.FASTER, bound)


def _ray_rows() -> Iterator[Row]:
    for name, work, key, unit, bound in (
        ("put", "Put of a 1 KiB array", "put_1kib_us", "us", 30),
        ("get", "Get of a 1 KiB array", "get_1kib_us", "us", 30),
        ("put-p99", "Put of a 1 KiB array, p99", "put_1kib_p99_us", "us", None),
        ("get-p99", "Get of a 1 KiB array, p99", "get_1kib_p99_us", "us", None),
        ("put-fresh", "4 MiB puts into fresh memory", "put_4mib_fresh_mib_per_s", RATE, 5),
        ("put-reused", "4 MiB puts into reused memory", "put_4mib_reused_mib_per_s", RATE, 5),
        ("spill", "1 GiB of 64 KiB arrays put through 256 MiB", "spill_mib_per_s", RATE, 5),
        ("restore", "Their restore, one get at a time", "restore_mib_per_s", RATE, 5),
        ("restored", "How much of them was read in 8 s", "restored_mib", SIZE, None),
    ):
        ours = Figure("arrays", key, unit)
        yield _python_row(f"ray-{name}", work, ours, ("arrays-ray", "Ray"), bound)


def _python_cache_rows() -> Iterator[Row]:
    for kind, bound in (("arrays", 3), ("bytes", None)):
        work = f"get_many of 256 resident rows of 1 KiB, as {kind}"
        lmdb = ("rows-lmdb", "LMDB")
        yield _python_row(f"py-rows-{kind}", work, Figure("rows", f"{kind}_us", "us"), lmdb, bound)
        tail = Figure("rows", f"{kind}_p99_us", "us")
        yield _python_row(f"py-rows-{kind}-p99", f"{work}, p99", tail, lmdb)
    for probe, work, bar in (
        ("epoch", "Warm epoch of 150 kB tensors, two workers, all in the pool", 1.25),
        ("epoch-spilled", "The same with data 2.5 times the pool", None),
    ):
        ours = Figure(probe, "mib_per_s", RATE)
        yield _python_row(f"py-{probe}", work, ours, ("epoch-lmdb", "LMDB, all cached"), bar)
    missed = Figure("epoch-spilled", "missed_mib_per_s", RATE)
    work = "That epoch's reads from disk, over all of its time"
    yield Row("py-epoch-fio", work, missed, _fio("random"), bound=0.77)
    for library in ("pandas", "polars"):
        work = f"Memoized hit on a 60 MiB {library} frame, all of it read"
        ours = Figure("memoize", f"{library}_ms", "ms")
        yield _python_row(
            f"py-memoize-{library}", work, ours, ("memoize-joblib", "joblib.Memory, mapped"), 1
        )
    peer = ("memoize-diskcache", "diskcache")
    for kind, what in (("number", "a number"), ("keyword", "a keyword"), ("object", "a dataclass")):
        work = f"Memoized hit with {what} as its argument"
        mean, tail = (Figure("memoize-small", f"{kind}{key}", "us") for key in ("_us", "_p99_us"))
        yield _python_row(f"py-hit-{kind}", work, mean, peer, 1)
        yield _python_row(f"py-hit-{kind}-p99", f"{work}, p99", tail, peer)


def _transport_rows() -> Iterator[Row]:
    on_lmdb = ("loader-lmdb", "the stock loader on LMDB")
    for name, work, bound in (
        ("executor", "Executor: eight arguments of 64 MiB, results of 16 MiB", 15),
        ("stages", "24 items of 20 MiB through three stages joined by queues", 5),
        ("joblib", "joblib with those arguments and results", 3),
        ("loader", "Warm epoch of 150 kB tensors, two workers, every byte read", 3),
        ("loader-spilled", "The same with data 2.5 times the pool", 2),
    ):
        is_loader = name.startswith("loader")
        probe = name if is_loader else f"transport-{name}"
        peer = on_lmdb if is_loader else (f"transport-stock_{name}", "stock")
        median, slowest = (Figure(probe, key, "ms") for key in ("round_ms", "slowest_ms"))
        yield _python_row(f"transport-{name}", work, median, peer, bound)
        yield _python_row(f"transport-{name}-slowest", "The slowest of five", slowest, peer)
    work, peer = "A small message through a pipe", ("transport-stock_small", "stock")
    mean, tail = (Figure("transport-small", f"message{key}", "us") for key in ("_us", "_p99_us"))
    yield _python_row("transport-small", work, mean, peer, 1)
    yield _python_row("transport-small-p99", f"{work}, p99", tail, peer)


def _sharing_rows() -> Iterator[Row]:
    for name, work, key in (
        ("readers", "PSS of eight readers of one 1 GiB array", "readers_pss_mib"),
        ("readers-total", "The same with the writer and the coordinator", "with_store_pss_mib"),
    ):
        yield Row(name, work, Figure("readers", key, SIZE), None)
    work = "PSS of four processes that load ResNet-50's weights (its shapes, with random values)"
    weights = Figure("weights", "weights_pss_mib", SIZE)
    yield Row("weights", work, weights, None, Goal.AT_MOST, 130)
    yield _python_row("weights-mmap", work, weights, ("weights-mmap", "torch.load(mmap=True)"))
    for name, work, key, unit, bound in (
        ("memory", "PSS of a 512 MiB array in four Dask workers", "array_pss_mib", SIZE, None),
        ("hand-over", "Handing it to another worker", "hand_over_ms", "ms", 10),
        ("spill", "A Dask job over 2 GiB with room for 520 MiB", "spilling_job_s", "s", 1.5),
    ):
        ours = Figure("dask", key, unit)
        yield _python_row(f"dask-{name}", work, ours, ("dask-stock", "stock Dask"), bound)
    for name, work, key in (
        ("memory", "PSS of a 256 MiB table in four PySpark workers", "table_pss_mib"),
        ("total", "The same with the workers' own memory", "workers_pss_mib"),
    ):
        ours = Figure("pyspark", key, SIZE)
        yield _python_row(f"pyspark-{name}", work, ours, ("pyspark-broadcast", "a broadcast"))


def _spark_cache_rows() -> Iterator[Row]:
    for name, probe, work, key, unit, bound in (
        ("fits", "fitting", "Aggregation of 3 of 7 columns, 400 MiB cached", "query_ms", "ms", 1),
        ("fits-slowest", "fitting", "The slowest of 20", "slowest_ms", "ms", None),
        ("fits-all", "fitting", "The same of all columns", "all_columns_ms", "ms", 1),
        ("fits-fill", "fitting", "Filling that cache", "fill_s", "s", None),
        ("fits-heap", "fitting", "Heap that it holds", "heap_mib", SIZE, 0.05),
        ("fits-gc", "fitting", "GC time of the fill and 45 queries", "gc_ms", "ms", None),
        ("spills", "spilling", "Aggregation of 3 columns, 3,840 MiB cached", "query_ms", "ms", 2.5),
        ("spills-all", "spilling", "The same of all columns", "all_columns_ms", "ms", 2.5),
        ("spills-fill", "spilling", "Filling that cache", "fill_s", "s", None),
        ("spills-gc", "spilling", "GC time of the fill and 7 queries", "gc_ms", "ms", None),
        ("killed", "killed", "First query after the executor is killed", "query_s", "s", 5),
        ("killed-fill", "killed", "Computing and caching its source", "fill_s", "s", None),
        ("tpch", "tpch", "TPC-H's 22 queries at scale 1", "queries_s", "s", 1.25),
        ("tpch-q1", "tpch", "Q1", "q1_ms", "ms", 2),
        ("tpch-q1-slowest", "tpch", "The slowest of 10", "q1_slowest_ms", "ms", None),
        ("tpch-q6", "tpch", "Q6", "q6_ms", "ms", 2),
        ("tpch-q6-slowest", "tpch", "The slowest of 10", "q6_slowest_ms", "ms", None),
        ("tpch-fill", "tpch", "CPU time of filling its cache", "fill_cpu_s", "s", 1),
        ("tpch-size", "tpch", "That cache", "cached_mib", SIZE, 1),
        ("size-ints", "sizes", "A cache of 1,000 int columns", "ints_mib", SIZE, 1),
        ("size-events", "sizes", "A cache of repetitive events", "events_mib", SIZE, 1),
        ("tiny", "tiny", "CPU time of caching 2,000 tiny partitions", "cold_cpu_s", "s", 1),
        ("tiny-again", "tiny", "The same a second time", "warm_cpu_s", "s", None),
    ):
        ours = Figure(f"spark-{probe}-spillway", key, unit)
        for cache, label in (("default", "Spark's default cache"), ("arrow", "its Arrow cache")):
            peer = (f"spark-{probe}-{cache}", label)
            yield _python_row(f"spark-{name}-{cache}", work, ours, peer, bound)


ROWS = [*_speed_rows(), *_disk_rows(), *_scale_rows(), *_small_block_rows(), *_full_pool_rows()]
ROWS += [*_writer_rows(), *_heap_rows(), *_c_rows()]
ROWS += [*_outgrown_rows(), *_sizing_rows(), *_persistence_rows()]
ROWS += [*_redis_rows(), *_variant_rows(), *_ray_rows(), *_sharing_rows()]
ROWS += [*_python_cache_rows(), *_transport_rows(), *_spark_cache_rows()]
