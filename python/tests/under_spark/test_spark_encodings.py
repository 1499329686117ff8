"""Each encoding keeps its values, takes little room, and filters as Spark does with no cache."""

import random

import pytest

import spillway
from comparison.python.spark_cluster import spark_session
from spark_support import configured, groups, needs_the_jar, settings
from support import KIB, MIB

pytest.importorskip("pyspark")
pytestmark = needs_the_jar

ROWS = 25_000
# Each with the most bits that a row may take.
SHAPES = {
    "constant": ("7L", 0.1),
    "nothing": ("cast(null as string)", 0.02),
    "narrow": ("1000000000000 + pmod(xxhash64(id), 1000)", 10.1),
    "wide": ("xxhash64(id)", 64.1),
    "almost_wide": ("pmod(xxhash64(id), shiftleft(1L, 57))", 57.1),
    "rising": ("id * 1000003 + pmod(xxhash64(id), 4)", 3.1),
    "sawtooth": ("int(id % 1000) * 1000", 0.2),
    "wrapping": ("shiftleft(id, 50)", 0.1),
    "runs": ("xxhash64(id div 100)", 1),
    "few": ("xxhash64(pmod(xxhash64(id), 16))", 4.5),
    "extremes": ("if(xxhash64(id) > 0, 9223372036854775807L, -9223372036854775807L - 1)", 1.1),
    "sparse": ("if(id % 100 = 7, xxhash64(id), null)", 1.3),
    "flag": ("xxhash64(id) > 0", 1.1),
    "tiny": ("nullif(tinyint(pmod(xxhash64(id), 256) - 128), 5)", 8.3),
    "price": ("cast((pmod(xxhash64(id), 1000) - 500) / 100 as decimal(15, 2))", 10.1),
    "huge": ("cast(pmod(xxhash64(id), 8) - 4 as decimal(38, 2)) * 1234567890123456789012", 3.2),
    "day": ("date_add(date'1969-12-01', int(pmod(xxhash64(id), 64)))", 6.1),
    "word": ("element_at(array('', 'ab', 'abc', 'é', 'b', null), int(pmod(hash(id), 6)) + 1)", 4.1),
    "sorted_word": ("lpad(id div 1000, 3, '0')", 0.2),
    "text": ("lpad(id, 8, 'x')", 64.2),
    "real": (
        "element_at(array(-0.0d, 0.0d, -1.5d, 2.5d, double('inf'), -double('inf'), double('nan'),"
        " double('inf') - double(if(id < 0, '1', 'inf')), null), int(pmod(hash(id), 9)) + 1)",
        4.2,
    ),
}
NAMES = [*SHAPES, "single"]


@pytest.fixture(scope="module")
def host(spill_dir):
    with spillway.temporary_store(48 * MIB, spill_dir=spill_dir) as store:
        yield store


@pytest.fixture(scope="module")
def spark(host, tmp_path_factory):
    chosen = settings(spark_spillway_store=host.name, spark_sql_adaptive_enabled="false")
    with spark_session("local[2]", tmp_path_factory.mktemp("spark"), chosen) as spark:
        yield spark


def shapes(spark, rows=ROWS):
    columns = (f"{sql} as {name}" for name, (sql, _) in SHAPES.items())
    frame = spark.range(rows, numPartitions=1).selectExpr("id", *columns)
    return frame.selectExpr("*", "float(real) as single")


def digest(frame):
    texts = ", ".join(f"coalesce(string({name}), 'null')" for name in frame.columns)
    return frame.selectExpr("count(*)", f"bit_xor(xxhash64({texts}))").first()


def test_each_shape_takes_few_bits(spark, host):
    for name, (_, most_bits) in SHAPES.items():
        frame = shapes(spark, 100_000).select(name).cache()
        frame.count()
        (group,) = groups(host)
        assert host.info(group["name"] + "_0").size < most_bits * 100_000 / 8 + KIB / 4, name
        frame.unpersist(blocking=True)


@pytest.mark.parametrize("batch", [1, 63, 64, 65, 2049, 10_000, 10**9])
def test_every_shape_in_batches_of_any_size(spark, batch):
    frame = shapes(spark, min(ROWS, 100 * batch))
    expected = digest(frame)
    with configured(spark, "inMemoryColumnarStorage.batchSize", batch):
        assert digest(frame.cache()) == expected
    with configured(spark, "inMemoryColumnarStorage.enableVectorizedReader", "false"):
        assert digest(frame.select("*")) == expected
    frame.unpersist(blocking=True)


def predicate_of(chance, types, samples):
    name = chance.choice(NAMES)

    def literal():
        value = chance.choice(samples)[name]
        return "null" if value is None else f"cast('{value}' as {types[name]})"

    operator = chance.choice(["<", "<=", "=", "<=>", ">=", ">", "!="])
    forms = [
        f"{name} {operator} {literal()}",
        f"{literal()} {operator} {name}",
        f"{name} between {literal()} and {literal()}",
        f"{name} in ({', '.join(literal() for _ in range(chance.choice([2, 14])))})",
        f"{name} is {chance.choice(['', 'not'])} null",
        f"({name} is null or {name} {operator} {literal()})",
    ]
    if types[name] == "string":
        forms += [f"{name} like '{pattern}'" for pattern in ("a%", "%1", "%b%", "_b%", "0_2")]
    return chance.choice(forms)


def test_filters_select_what_they_would_with_no_cache(spark):
    chance = random.Random(1)
    plain = shapes(spark)
    samples = plain.where("id % 499 = 7").selectExpr(*(f"string({n}) as {n}" for n in NAMES))
    samples, types = samples.collect(), dict(plain.dtypes)
    predicates = [
        " and ".join(predicate_of(chance, types, samples) for _ in range(chance.choice([1, 1, 2])))
        for _ in range(120)
    ]
    predicates += [
        f"{name} {operator} {'double' if name == 'real' else 'float'}('{value}')"
        for name in ("real", "single")
        for operator in ("<", "=", ">", ">=")
        for value in ("-0.0", "nan", "inf")
    ]
    # In one pass, in which no predicate is pushed down.
    sums = (f"bit_xor(if({predicate}, xxhash64(id, runs, word), 0))" for predicate in predicates)
    with configured(spark, "codegen.wholeStage", "false"):
        expected = plain.selectExpr(*sums).first()
    assert sum(map(bool, expected)) > len(predicates) / 2

    plain.cache()
    for predicate, right in zip(predicates, expected, strict=True):
        found = plain.where(predicate).selectExpr("bit_xor(xxhash64(id, runs, word))").first()[0]
        assert (found or 0) == right, predicate
    plain.unpersist(blocking=True)


def rows_scanned(frame):
    frame.collect()
    scan = frame._jdf.queryExecution().executedPlan().collectLeaves().head()
    return scan.metrics().apply("numOutputRows").value()


def test_spark_gets_only_the_rows_that_pass(spark):
    frame = shapes(spark).cache()
    for predicate in (
        "id between 15000 and 15009",
        "price < -4.9 and flag = true",
        "price < -4.9 and not flag",
        "day in (date'1970-01-01', date'1970-01-03')",
        "word like '_b_' and sparse is not null",
        "huge > 1e21bd and sorted_word = '012'",
    ):
        selected = frame.where(predicate).select("id")
        assert 0 < rows_scanned(selected) == selected.count(), predicate
    assert rows_scanned(frame.where("text = 'xxx12345' or id = 10001").select("id")) <= 20_000
    assert rows_scanned(frame.where("rand(1) < 0.5 and price < 0").select("id")) == ROWS
    frame.unpersist(blocking=True)
