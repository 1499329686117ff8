// Building an Arrow table row by row and summing it by key, in an ArrowPool beside Arrow's default
// pool. The table is dropped after each turn.
//
//   spillway run --memory 1g -- spillway_arrow_probe [ROWS]

#include <arrow/acero/exec_plan.h>
#include <arrow/acero/options.h>
#include <arrow/builder.h>
#include <arrow/compute/initialize.h>

#include <spillway/arrow.hpp>
#include <stdexcept>

#include "probe.hpp"

namespace {

constexpr std::int64_t kGroups = 10'000;

arrow::Status build_and_sum(std::int64_t rows, arrow::MemoryPool* pool) {
  arrow::Int64Builder keys(pool);
  arrow::DoubleBuilder values(pool);
  arrow::StringBuilder labels(pool);
  for (std::int64_t row = 0; row < rows; ++row) {
    ARROW_RETURN_NOT_OK(keys.Append(row * 7919 % kGroups));
    ARROW_RETURN_NOT_OK(values.Append(static_cast<double>(row)));
    ARROW_RETURN_NOT_OK(labels.Append(std::string_view("a short label", 4 + row % 8)));
  }
  arrow::ArrayVector columns(3);
  ARROW_RETURN_NOT_OK(keys.Finish(&columns[0]));
  ARROW_RETURN_NOT_OK(values.Finish(&columns[1]));
  ARROW_RETURN_NOT_OK(labels.Finish(&columns[2]));
  const auto schema = arrow::schema(
      {{"key", arrow::int64()}, {"value", arrow::float64()}, {"label", arrow::utf8()}});

  namespace acero = arrow::acero;
  const acero::Declaration plan = acero::Declaration::Sequence(
      {{"table_source", acero::TableSourceNodeOptions(arrow::Table::Make(schema, columns))},
       {"aggregate", acero::AggregateNodeOptions({{"hash_sum", "value", "sum"}}, {"key"})}});
  ARROW_ASSIGN_OR_RAISE(const auto sums,
                        acero::DeclarationToTable(plan, /*use_threads=*/false, pool));
  return sums->num_rows() == std::min(rows, kGroups) ? arrow::Status::OK()
                                                     : arrow::Status::Invalid("wrong groups");
}

void require(const arrow::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

}  // namespace

int main(int argc, char** argv) try {
  const std::int64_t rows = argc > 1 ? std::stoll(argv[1]) : 2'000'000;
  require(arrow::compute::Initialize());
  auto task = spillway::Client::attach()->start_task().value();
  spillway::ArrowPool pool(spillway::TaskHeap::create(task).value());
  spillway::bench::print_side_by_side(
      21, static_cast<double>(rows), [&] { require(build_and_sum(rows, &pool)); },
      [&] { require(build_and_sum(rows, arrow::default_memory_pool())); });
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
