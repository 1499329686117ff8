#include "spillway/arrow.hpp"

#include <arrow/acero/exec_plan.h>
#include <arrow/acero/options.h>
#include <arrow/builder.h>
#include <arrow/compute/initialize.h>
#include <arrow/json/from_string.h>
#include <arrow/util/key_value_metadata.h>
#include <arrow/util/thread_pool.h>

#include "tests/heap/blocks.hpp"
#include "tests/support/command.hpp"

namespace spillway::testing {
namespace {

using ::testing::HasSubstr;

std::shared_ptr<arrow::RecordBatch> sample_batch() {
  const auto schema = arrow::schema({{"id", arrow::int64()},
                                     {"tags", arrow::list(arrow::utf8())},
                                     {"kind", arrow::dictionary(arrow::int32(), arrow::utf8())}},
                                    arrow::key_value_metadata({{"origin", "test"}}));
  return arrow::RecordBatch::Make(
      schema, 3,
      {*arrow::json::ArrayFromJSONString(schema->field(0)->type(), "[1, null, 3]"),
       *arrow::json::ArrayFromJSONString(schema->field(1)->type(), R"([["a"], [], ["b", "c"]])"),
       *arrow::json::DictArrayFromJSONString(schema->field(2)->type(), "[0, 1, 0]",
                                             R"(["x", "y"])")});
}

std::shared_ptr<arrow::Table> sample_table() {
  return *arrow::Table::FromRecordBatches({sample_batch(), sample_batch()->Slice(1)});
}

std::shared_ptr<arrow::Table> numbers(std::int64_t count, arrow::MemoryPool* pool) {
  arrow::Int64Builder keys(pool);
  EXPECT_TRUE(keys.Reserve(count).ok());
  for (std::int64_t i = 0; i < count; ++i) keys.UnsafeAppend(i % 1000);
  return arrow::Table::Make(arrow::schema({{"key", arrow::int64()}}), {*keys.Finish()});
}

TEST(ArrowPool, ChargesATableAndItsAggregationOnManyThreads) {
  HeapInStore in(64 * kMiB);
  ArrowPool pool(std::move(in.heap));
  ASSERT_TRUE(arrow::compute::Initialize().ok());
  auto table = numbers(500'000, &pool);
  EXPECT_GE(pool.bytes_allocated(), 4'000'000);
  EXPECT_GE(in.task.held(), 4'000'000U);

  namespace acero = arrow::acero;
  auto counts = *acero::DeclarationToTable(
      acero::Declaration::Sequence(
          {{"table_source", acero::TableSourceNodeOptions(table, 10'000)},
           {"aggregate", acero::AggregateNodeOptions({{"hash_count_all", "count"}}, {"key"})}}),
      /*use_threads=*/true, &pool);
  EXPECT_EQ(counts->num_rows(), 1000);
  EXPECT_EQ((*counts->GetColumnByName("count")->GetScalar(7))->ToString(), "500");

  table.reset();
  counts.reset();
  // Arrow's threads drop the plan's last buffers in their own time, and hold nothing after that.
  arrow::internal::GetCpuThreadPool()->WaitForIdle();
  ASSERT_TRUE(eventually([&] { return pool.bytes_allocated() == 0; }));
  pool.ReleaseUnused();
  EXPECT_TRUE(eventually([&] { return in.task.held() == 0U; }));
}

TEST(ArrowPool, IsOutOfMemoryPastTheBudgetAndStaysUsable) {
  HeapInStore in(16 * kMiB);
  ArrowPool pool(std::move(in.heap));
  constexpr std::int64_t kSize = 6 * kMiB;
  std::uint8_t* buffer = nullptr;
  EXPECT_TRUE(pool.Allocate(INT64_MAX, &buffer).IsOutOfMemory());
  EXPECT_TRUE(pool.Allocate(-1, &buffer).IsInvalid());
  EXPECT_TRUE(pool.Allocate(8, 48, &buffer).IsInvalid());
  ASSERT_TRUE(pool.Allocate(0, &buffer).ok());
  ASSERT_TRUE(pool.Reallocate(0, kSize, &buffer).ok());
  fill_pattern(std::as_writable_bytes(std::span(buffer, kSize)), 1);

  std::uint8_t* other = nullptr;
  ASSERT_TRUE(pool.Allocate(kSize, &other).ok());
  const arrow::Status refused = pool.Reallocate(kSize, 2 * kSize, &buffer);
  EXPECT_TRUE(refused.IsOutOfMemory());
  EXPECT_THAT(refused.message(), HasSubstr("free or spill something"));
  pool.Free(other, kSize);
  EXPECT_EQ(pool.bytes_allocated(), kSize);
  ASSERT_TRUE(pool.Reallocate(kSize, 100, &buffer).ok());
  EXPECT_TRUE(is_pattern(std::as_bytes(std::span(buffer, 100)), 1));
  pool.Free(buffer, 100);
  EXPECT_EQ(pool.bytes_allocated(), 0);
  EXPECT_EQ(pool.max_memory(), 2 * kSize);
}

TEST(ArrowPool, ABuilderFinishesInAFullShare) {
  HeapInStore in(16 * kMiB);
  ArrowPool pool(std::move(in.heap));
  for (const std::int64_t count : {1, 5000, 1'000'000}) {
    arrow::Int64Builder builder(&pool);
    ASSERT_TRUE(builder.Reserve(1'500'000).ok());
    for (std::int64_t i = 0; i < count; ++i) builder.UnsafeAppend(i);
    const std::uint64_t rest = in.task.reserve_up_to(16 * kMiB).value();
    std::shared_ptr<arrow::Int64Array> array;
    ASSERT_TRUE(builder.Finish(&array).ok()) << count;  // It shrinks its buffers to fit.
    EXPECT_EQ(array->Value(count - 1), count - 1);
    ASSERT_OK(in.task.release(rest));
  }
  pool.ReleaseUnused();
  EXPECT_EQ(in.task.held(), 0U);
}

TEST(ArrowBlocks, AreReadInPlaceAndPinnedByTheLastSlice) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_table(client, "table", *sample_table()));
  auto table = get_table(client, "table").value();
  EXPECT_TRUE(table->Equals(*sample_table(), /*check_metadata=*/true));
  {
    const View view = client.get("table").value();
    const auto offset = table->column(0)->chunk(0)->data()->buffers[1]->address() -
                        reinterpret_cast<std::uintptr_t>(view.bytes().data());
    EXPECT_LT(offset, view.size());
  }
  auto slice = table->column(0)->chunk(0)->Slice(2);
  table.reset();
  ASSERT_OK(client.remove("table"));
  EXPECT_GT(store.report().on_heap.storage_used, 0U);
  EXPECT_EQ((*slice->GetScalar(0))->ToString(), "3");
  slice.reset();
  EXPECT_TRUE(eventually([&] { return store.report().on_heap.storage_used == 0; }));
}

TEST(ArrowBlocks, BatchesAndTablesReadAsEachOther) {
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  const auto compute = [](Claim claim) {
    return put_record_batch(std::move(claim), *sample_batch());
  };
  EXPECT_TRUE(
      record_batch_from(client.get_or_compute("batch", compute)).value()->Equals(*sample_batch()));
  EXPECT_EQ(get_table(client, "batch").value()->num_rows(), 3);
  ASSERT_OK(put_table(client, "empty", *sample_table()->Slice(0, 0)));
  EXPECT_EQ(get_record_batch(client, "empty").value()->num_columns(), 3);
  ASSERT_OK(put_table(client, "chunks", *sample_table()));
  EXPECT_THAT(get_record_batch(client, "chunks").message(), HasSubstr("2 record batches"));
}

TEST(ArrowBlocks, ATableLargerThanThePoolGoesToDiskOrIsRefused) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  const auto table = numbers(600'000, arrow::default_memory_pool());
  EXPECT_EQ(put_table(client, "large", *table, {.level = Level::kMemoryOnly}).code(),
            Code::kNoMemory);
  ASSERT_OK(put_table(client, "large", *table));
  EXPECT_TRUE(get_table(client, "large").value()->Equals(*table));
}

TEST(ArrowBlocks, BadInputIsAnError) {
  const TestStore store(4 * kMiB);
  const Client client = store.attach();
  EXPECT_EQ(get_table(client, "none").code(), Code::kNotFound);
  ASSERT_OK(client.put("raw", "text"));
  EXPECT_EQ(get_table(client, "raw").code(), Code::kWrongType);
  EXPECT_EQ(put_table(client, "raw", *sample_table()).code(), Code::kAlreadyExists);
  ASSERT_OK(client.put("forged", "no IPC stream", {.type = kArrowIpc}));
  EXPECT_EQ(get_table(client, "forged").code(), Code::kWrongType);

  const auto too_long =
      arrow::RecordBatch::Make(sample_batch()->schema(), 9, sample_batch()->columns());
  EXPECT_EQ(put_record_batch(client, "bad", *too_long).code(), Code::kInvalidArgument);
  EXPECT_FALSE(client.contains("bad"));
}

TEST(ArrowBlocks, PassToPythonAndBack) {
#ifndef SPILLWAY_PYTHON
  GTEST_SKIP() << "built without the Python package";
#else
  const TestStore store(16 * kMiB);
  const Client client = store.attach();
  ASSERT_OK(put_table(client, "table", *sample_table()));
  ASSERT_OK(put_record_batch(client, "batch", *sample_batch()));
  ASSERT_OK(put_record_batch(client, "no rows", *sample_batch()->Slice(0, 0)));
  const char* script = R"(
import pyarrow as pa, spillway
kinds = pa.array(["x", "y", "x"]).dictionary_encode()
columns = {"id": [1, None, 3], "tags": [["a"], [], ["b", "c"]], "kind": kinds}
one = pa.table(columns, metadata={"origin": "test"})
two = pa.concat_tables([one, one.slice(1)])
store = spillway.attach()
batch = one.to_batches()[0]
assert store.get("batch").equals(batch, check_metadata=True)
assert store.get("table").equals(two, check_metadata=True)
assert store.get("no rows").equals(batch[:0], check_metadata=True)
store.put("their batch", batch)
store.put("their table", two)
store.put("their empty batch", batch[:0])
store.put("their empty table", one[:0])
)";
  const CommandResult python =
      RunningCommand(
          {SPILLWAY_PYTHON, "-c", script},
          {.environment = {{"SPILLWAY_STORE", store.name()}, {"PYTHONPATH", SPILLWAY_PYTHON_PATH}}})
          .wait();
  ASSERT_EQ(python.status, 0) << python;
  EXPECT_TRUE(get_table(client, "their table").value()->Equals(*sample_table(), true));
  EXPECT_TRUE(get_record_batch(client, "their batch").value()->Equals(*sample_batch(), true));
  EXPECT_EQ(get_table(client, "their batch").value()->num_rows(), 3);
  for (const char* name : {"their empty batch", "their empty table"})
    EXPECT_TRUE(get_record_batch(client, name).value()->Equals(*sample_batch()->Slice(0, 0)));
#endif
}

}  // namespace
}  // namespace spillway::testing
