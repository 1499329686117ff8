// SELECT key, sum(value) GROUP BY key, by several processes, over four times their memory:
//
//   spillway run -n 4 --memory 128m -- spillway-group-by 512
//
// The number is the size of the made-up input in MiB. Blocks and working memory share the one pool.
//
//   1. Each worker sums its partitions of the input, which are cached as blocks, in a heap that
//      grows. When its share is full, it spills the sums as blocks called runs.
//   2. Each worker merges the runs of some buckets, whoever wrote them. A bucket's answer is
//      written in a page, which then becomes a block where it lies.
//   3. The first worker checks the answer against the input, most of which comes back from disk.
//
// Read this file, then aggregator.cpp. value() and throw_if_error() make a failed call throw.

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <spillway/heap.hpp>
#include <spillway/spillway.hpp>
#include <stdexcept>

#include "aggregator.hpp"

namespace grouping {
namespace {

using Rows = spillway::ArrayView<Row>;

struct Job {
  spillway::Client client;
  std::uint64_t rank;  // Which of the workers this is, from 0.
  std::uint64_t workers;
  Input input;
};

// `spillway run` stops all workers if one fails, so none waits in vain.
constexpr spillway::GetOptions kAwait{.wait = spillway::kForever};

std::string named(const char* kind, std::uint64_t number) {
  return std::string("group-by/") + kind + "-" + std::to_string(number);
}

// Computed once. After that the store has it, in memory or on disk.
Rows partition(const Job& job, std::uint64_t index) {
  const auto compute = [&](spillway::Claim claim) {
    auto rows = spillway::create_array<Row>(std::move(claim), Input::kRowsInPartition).value();
    std::uint64_t number = index * Input::kRowsInPartition;
    std::ranges::generate(rows.records(), [&] { return job.input.row(number++); });
    return rows.seal_to_view();
  };
  return Rows::from(job.client.get_or_compute(named("input", index), compute)).value();
}

void sum_partitions(const Job& job) {
  Aggregator aggregator(job.client, job.input.buckets(), named("worker", job.rank));
  for (std::uint64_t index = job.rank; index < job.input.partitions; index += job.workers)
    aggregator.add(partition(job, index));
  const std::array spills{aggregator.finish()};
  spillway::put_array(job.client, named("spills", job.rank), spills).throw_if_error();
}

// Returns when every worker has written its runs.
std::uint64_t count_spills(const Job& job) {
  std::uint64_t spills = 0;
  for (std::uint64_t rank = 0; rank < job.workers; ++rank)
    spills +=
        spillway::get_array<std::uint64_t>(job.client, named("spills", rank), kAwait).value()[0];
  return spills;
}

void merge_bucket(const Job& job, std::uint64_t bucket) {
  auto task = job.client.start_task().value();
  const auto heap = spillway::TaskHeap::create(task).value();
  Sums sums(heap.resource());
  for (const spillway::BlockInfo& run : job.client.list(runs_of(bucket)).value()) {
    // Each is read once, so it is not worth a place in the pool.
    for (const Row& row :
         spillway::get_array<Row>(job.client, run.name, {.promote = false}).value())
      sums[row.key] += row.value;
  }
  job.client.remove_group(runs_of(bucket)).status().throw_if_error();

  auto page = task.allocate(sums.size() * sizeof(Row)).value();
  std::ranges::transform(sums, reinterpret_cast<Row*>(page.bytes().data()),
                         [](const auto& sum) { return Row{sum.first, sum.second}; });
  page.seal_as(named("answer", bucket), {.type = spillway::type_tag<Row>()}).throw_if_error();
}

Digest digest_of_answer(const Job& job) {
  Digest digest;
  for (std::uint64_t bucket = 0; bucket < job.input.buckets(); ++bucket)
    digest.add(spillway::get_array<Row>(job.client, named("answer", bucket), kAwait).value());
  return digest;
}

void check(const Job& job, std::uint64_t spills) {
  const Digest answer = digest_of_answer(job);
  Digest input;
  for (std::uint64_t index = 0; index < job.input.partitions; ++index)
    input.add(partition(job, index));
  if (answer.rows != job.input.keys() || answer.checksum != input.checksum)
    throw std::runtime_error("the answer is wrong");
  std::puts((std::to_string(input.rows) + " rows in " + std::to_string(answer.rows) +
             " groups, after " + std::to_string(spills) + " spills: the answer is right")
                .c_str());
}

void work(const Job& job) {
  // A second job in one store would mistake the blocks of the first for its own.
  const spillway::Status signed_in = job.client.put(named("worker", job.rank), "");
  if (signed_in.code() == spillway::Code::kAlreadyExists)
    throw std::runtime_error("this store has been used for a group-by already; use `spillway run`");
  signed_in.throw_if_error();

  sum_partitions(job);
  const std::uint64_t spills = count_spills(job);
  for (std::uint64_t bucket = job.rank; bucket < job.input.buckets(); bucket += job.workers)
    merge_bucket(job, bucket);
  if (job.rank == 0) check(job, spills);
}

std::uint32_t number_from(const char* what, const char* text, std::uint32_t otherwise) {
  if (text == nullptr) return otherwise;
  const std::string_view digits = text;
  std::uint32_t number = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (error != std::errc() || *end != '\0')
    throw std::runtime_error(std::string(what) + " is not a number: '" + text + "'");
  return number;
}

Job start_job(const char* size) {
  // `spillway run` sets these for each worker.
  const auto rank = number_from("SPILLWAY_RANK", std::getenv("SPILLWAY_RANK"), 0);
  const auto workers = number_from("SPILLWAY_WORKERS", std::getenv("SPILLWAY_WORKERS"), 1);
  const Input input{number_from("the input's size", size, 512)};
  if (rank >= workers) throw std::runtime_error("SPILLWAY_RANK must be below SPILLWAY_WORKERS");
  if (input.partitions == 0) throw std::runtime_error("the input must have at least 1 MiB");
  return {spillway::Client::attach().value(), rank, workers, input};
}

}  // namespace
}  // namespace grouping

int main(int argc, char** argv) {
  if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
    std::fputs("usage: spillway run -n WORKERS --memory 128m -- spillway-group-by [INPUT_MIB]\n",
               stderr);
    return 2;
  }
  try {
    grouping::work(grouping::start_job(argc == 2 ? argv[1] : nullptr));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "spillway-group-by: %s\n", error.what());
    return 1;
  }
}
