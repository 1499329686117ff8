"""A cache in the store gives the results of no cache at all. Spark runs in local mode."""

import pytest

import spillway
from comparison.python.spark_cluster import spark_session
from spark_support import (
    assert_wide_is_right,
    configured,
    groups,
    is_empty,
    needs_the_jar,
    right_totals,
    settings,
    stamped,
    totals,
    wide,
)
from support import MIB, command, eventually, pins

pyspark = pytest.importorskip("pyspark")
pytestmark = needs_the_jar

Level = pyspark.StorageLevel
LEVELS = [name for name in vars(Level) if name.startswith(("DISK", "MEMORY", "OFF"))]
COLUMNS = [
    "id % 3 = 0",
    *(f"cast(id * 7 % 255 - 127 as {kind})" for kind in ("byte", "short", "int", "long")),
    "cast(id / 7 as float)",
    "element_at(array(double('nan'), -double('inf'), -0.0d, id / 3), int(id % 4) + 1)",
    "cast((id - 100) / 7 as decimal(9, 3))",
    "cast((id - 100) * 1e13 / 7 as decimal(18, 2))",
    "cast(id - 100 as decimal(38, 10)) * 1234567890123456789012.34567",
    "repeat('é名', int(id % 5)) || id",
    "cast(repeat(chr(id), int(id % 3)) as binary)",
    "date_add(date'1582-01-01', int(id * 999))",
    "timestamp_micros((id - 150) * 123456789012345)",
    "cast(timestamp_micros(id * 1234567890123) as timestamp_ntz)",
    "make_ym_interval(int(id), 1)",
    "make_dt_interval(int(-id), 1, 2, 3.5)",
    "make_interval(int(id), 1, 0, 2, int(id * 100000), 4, 5.5)",
    "null",
    "slice(array(id, null, -id), 1, int(id % 4))",
    "array(array('x' || id, null), null, array())",
    "array(null)",
    "map('k' || id, array(id / 2), 'none', null)",
    "map(named_struct('a', id), cast(id as decimal(30, 2)))",
    "named_struct('a', id, 'b', if(id % 2 = 0, null, named_struct('c', 'x' || id, 'd', id > 9)))",
    "array(named_struct('m', map(id, date'2020-01-01'), 't', timestamp_micros(id)), null)",
    "named_struct('a_0', id, 'a', -id, 'a', 'x' || id)",
]
if pyspark.__version__.startswith("4.3."):
    COLUMNS += [
        "if(id % 2 = 0, 'a', 'B') collate utf8_lcase",
        "cast(timestamp_micros(id * 1234567890123) as timestamp_ntz(9))",
        "make_time(int(id % 24), 59, 1.123456)",
        "parse_json(to_json(named_struct('a', id, 'b', array(id, null))))",
        "st_geomfromwkb(x'0101000000000000000000F03F0000000000000040')",
        "st_geogfromwkb(x'0101000000000000000000F03F0000000000000040')",
    ]


@pytest.fixture(scope="module")
def host(spill_dir):
    with spillway.temporary_store(48 * MIB, spill_dir=spill_dir / "spark") as store:
        yield store
        command("check", "--store", store.name)


@pytest.fixture(scope="module")
def session(host, tmp_path_factory, request):
    serializer = getattr(request, "param", "Java")
    chosen = settings(
        spark_serializer=f"org.apache.spark.serializer.{serializer}Serializer",
        spark_app_name="résumé\n<b>",
        spark_spillway_store=host.name,
        spark_sql_timeType_enabled="true",
        spark_sql_timestampNanosTypes_enabled="true",
        spark_sql_geospatial_enabled="true",
    )
    with spark_session("local[2,2]", tmp_path_factory.mktemp("spark"), chosen) as spark:
        yield spark


@pytest.fixture
def spark(session, host):
    yield session
    eventually(lambda: pins(host) == 0)
    session.catalog.clearCache()
    eventually(lambda: is_empty(host))


def every_type(spark):
    nullable = (f"if(id % 11 = {i % 11}, null, {sql}) as c{i}" for i, sql in enumerate(COLUMNS))
    return spark.range(300, numPartitions=3).selectExpr("id", *nullable)


def as_text(frame):
    """Python has no form for some of the types."""

    def text(name):
        is_shape = name != "id" and COLUMNS[int(name[1:])].startswith("st_")
        return f"hex(st_asbinary({name}))" if is_shape else f"string({name})"

    return sorted(frame.selectExpr(*map(text, frame._jdf.columns())).collect())


@pytest.fixture(scope="module")
def uncached(session):
    return as_text(every_type(session))


@pytest.mark.parametrize("level", LEVELS)
def test_every_type_at_every_level(spark, host, uncached, level):
    with configured(spark, "inMemoryColumnarStorage.batchSize", 13):
        frame = every_type(spark).persist(getattr(Level, level))
        assert as_text(frame) == uncached
    assert len(host) == 3
    assert as_text(frame) == uncached


def test_nulls_and_nested_values_in_several_stripes(spark, host):
    nested = "if(id % 7 = 0, null, array(named_struct('a', nullif(id % 5, 0)), null)) as nested"
    text = "if(id % 3 = 0, null, repeat('x', 3000) || id) as text"
    frame = spark.range(12_345, numPartitions=1).selectExpr("id", nested, text)
    digest = "bit_xor(xxhash64(id, string(nested), text))"
    expected = frame.selectExpr(digest).first()
    for level in (Level.MEMORY_ONLY, Level.DISK_ONLY):
        assert frame.persist(level).selectExpr(digest).first() == expected
        assert host.info(*host).size > 20 * MIB
        frame.unpersist(blocking=True)


@pytest.mark.parametrize("level", ["MEMORY_ONLY", "DISK_ONLY"])
def test_a_script_s_feeder_may_outlive_its_task(spark, level):
    wide(spark, 100_000, 1).persist(getattr(Level, level)).createOrReplaceTempView("fed")
    for _ in range(3):
        rows = spark.sql("select transform(id, text) using 'cat' as id, text from fed limit 3")
        assert [row.id for row in rows.collect()] == ["0", "1", "2"]
    assert_wide_is_right(spark.table("fed"), 100_000)


def test_every_type_when_read_as_rows_or_pruned(spark, uncached):
    with configured(spark, "inMemoryColumnarStorage.batchSize", 13):
        frame = every_type(spark).cache()
        assert frame.count() == 300
    pruned = sorted((row[25], row[0], row[11]) for row in uncached if row[25] is not None)
    for vectorized in ("true", "false"):
        with configured(spark, "inMemoryColumnarStorage.enableVectorizedReader", vectorized):
            assert as_text(frame.select("*")) == uncached
            assert as_text(frame.select("c24", "id", "c10").where("c24 is not null")) == pruned


def test_each_type_by_itself(spark, uncached):
    """A table with a nested column is read as rows, and any other as columns."""
    names = every_type(spark)._jdf.columns()
    for index, name in list(enumerate(names))[1:]:
        frame = every_type(spark).select("id", name).coalesce(1).cache()
        assert as_text(frame) == [(row[0], row[index]) for row in uncached], COLUMNS[index - 1]
        frame.unpersist()


def test_user_defined_types_and_python_functions(spark):
    from pyspark.ml.linalg import Vectors
    from pyspark.sql.functions import udf

    rows = [(i, Vectors.dense([i, 1.5]) if i % 2 else None, f"s{i}") for i in range(20)]
    frame = spark.createDataFrame(rows, ["id", "vector", "text"]).cache()
    assert sorted(map(tuple, frame.collect())) == rows
    shout = udf(lambda text: text.upper(), "string", useArrow=True)
    for source in (frame, frame.select("id", "text").cache()):
        found = source.select("id", shout("text")).collect()
        assert sorted(found) == [(i, f"S{i}") for i in range(20)]


def test_frames_with_no_rows_or_no_columns(spark):
    assert spark.range(9, numPartitions=3).where("id * id < 0").cache().collect() == []
    assert spark.range(25_000).select().cache().count() == 25_000


def test_a_cache_is_a_group(spark, host):
    frame = spark.range(1000, numPartitions=4).cache()
    with configured(spark, "adaptive.enabled", "false"):
        assert frame.take(1)[0].id == 0
    (group,) = groups(host)
    assert group["name"].startswith("résumé_<b>-")
    assert (group["cached_blocks"], group["expected_blocks"]) == (1, 4)

    assert frame.count() == 1000
    assert groups(host)[0]["cached_blocks"] == 4
    (stored,) = spark.sparkContext._jsc.sc().getRDDStorageInfo()
    assert stored.memSize() < 8000
    frame.unpersist(blocking=True)
    assert is_empty(host)


@pytest.mark.parametrize("table", ["orders", "é" * 200])
def test_a_table_s_group_has_its_name(spark, host, table):
    spark.range(10).createOrReplaceTempView(f"`{table}`")
    spark.sql(f"cache table `{table}`")
    (group,) = groups(host)
    assert table[:30] in group["name"].split("/")[1]
    assert group["cached_blocks"] == group["expected_blocks"]


@pytest.mark.parametrize("partitions", [1, 5])
@pytest.mark.parametrize("level", ["MEMORY_ONLY", "MEMORY_AND_DISK"])
def test_a_table_larger_than_the_pool(spark, host, level, partitions):
    frame = wide(spark, 400_000, partitions).persist(getattr(Level, level))
    assert_wide_is_right(frame, 400_000)
    assert (len(host) == partitions) == (level == "MEMORY_AND_DISK")
    assert groups(host)[0]["cached_blocks"] < partitions


def test_only_missing_and_damaged_blocks_are_computed_again(spark, host):
    frame = stamped(spark, 600, 6).cache()
    before = frame.collect()
    group = groups(host)[0]["name"]
    with host.get_bytes(f"{group}_5") as block:
        whole = bytes(block)
    host.remove(f"{group}_0")
    for partition, damage in enumerate([b"", whole[:-1], whole[64:], whole], start=1):
        command("put", "--store", host.name, "--replace", f"{group}_{partition}", "-", stdin=damage)

    after = frame.select("*").collect()
    assert [row.id for row in after] == list(range(600))
    assert [after[i] == before[i] for i in range(0, 600, 100)] == [False] * 5 + [True]
    assert frame.select("*").collect() == after


def test_a_task_that_fails_midway_leaves_no_part_behind(spark, host):
    def rows(_):
        for number in range(30_000):
            if number == 25_000 and pyspark.TaskContext.get().attemptNumber() == 0:
                raise RuntimeError("the first attempt fails")
            yield number, 0

    source = spark.sparkContext.parallelize([0], 1).mapPartitions(rows)
    frame = spark.createDataFrame(source, "id long, stamp long").cache()
    right_totals(frame, 30_000)
    assert len(host) == 1


def test_a_cache_may_be_joined_with_itself_and_cached_again(spark):
    frame = stamped(spark, 200, 2).cache()
    first = right_totals(frame, 200)
    assert frame.crossJoin(frame.hint("shuffle_replicate_nl")).count() == 200 * 200
    assert totals(frame.repartition(3).cache()) == first
    frame.unpersist(blocking=True)
    assert right_totals(frame.cache(), 200) != first


@pytest.mark.parametrize("session", ["Kryo"], indirect=True)
@pytest.mark.parametrize("level", LEVELS)
def test_every_type_at_every_level_under_kryo(spark, uncached, level):
    assert "Kryo" in spark.conf.get("spark.serializer")
    assert as_text(every_type(spark).persist(getattr(Level, level))) == uncached
