#include "bench/workloads/writers_work.hpp"

#include <unistd.h>

#include <csignal>
#include <thread>

#include "tools/bench/pools.hpp"

namespace spillway::bench {
namespace {

coordinator::StoreConfig store_for(Writing writing, const MemoryWork& work) {
  return writing == Writing::kEvicting ? exact_fit(work) : ample_room(work);
}

class BusyWriter {
 public:
  BusyWriter(Client client, Writing writing, const MemoryWork& work, std::size_t rank)
      : client_(std::move(client)),
        writing_(writing),
        work_(work),
        first_(static_cast<BlockId>(rank) << 27U),
        options_{.level = writing == Writing::kEvicting ? kDroppable.level : std::nullopt,
                 .group = writing == Writing::kGrouped ? "group" : "",
                 .replace = true},
        order_(shuffled_ids(work.blocks / work.processes, rank)) {}

  void warm_up() {
    for (std::size_t call = 0; call < 2 * order_.size(); ++call) step().throw_if_error();
  }

  Status step() {
    if (++at_ == order_.size()) {
      at_ = 0;
      ++round_;
    }
    const BlockId id =
        first_ + static_cast<BlockId>(writing_ == Writing::kEvicting ? round_ * order_.size() + at_
                                                                     : order_[at_]);
    if (writing_ == Writing::kFilling && round_ % 2 == 1) {
      const Status removed = client_.remove(LongName(id).text());
      return removed.code() == Code::kNotFound ? Status() : removed;
    }
    const std::span<const std::byte> bytes = payload_.of(id, work_.block_size);
    if (writing_ != Writing::kCreating) return client_.put(LongName(id).text(), bytes, options_);
    Result<Writer> writer = client_.create(LongName(id).text(), bytes.size(), options_);
    if (!writer) return writer.status();
    std::copy_n(bytes.begin(), bytes.size(), writer->bytes().begin());
    return writer->seal();
  }

  void verify() {
    const WholeConnection<LongName> connection(client_);
    for (const BlockId id : writing_ == Writing::kReplacing ? order_ : std::vector<BlockId>())
      verify_block(connection, payload_, first_ + id, work_.block_size);
  }

 private:
  Client client_;
  Writing writing_;
  const MemoryWork& work_;
  BlockId first_;
  PutOptions options_;
  std::vector<BlockId> order_;
  Payload payload_{work_.block_size};
  std::size_t at_ = 0;
  std::size_t round_ = 0;
};

}  // namespace

WritersTimes measure_writers(Writing writing, const MemoryWork& work) {
  struct Outcome {
    Stint untimed;
    Stint timed;
    Latencies latencies;
  };
  const BenchStore store(store_for(writing, work));
  const SharedPages second_start(sizeof(std::atomic<std::size_t>));
  const std::vector<Outcome> outcomes =
      collect_from_processes(work.processes, [&](const Participant& member) {
        BusyWriter writer(store.attach(), writing, work, member.rank);
        writer.warm_up();
        Outcome outcome{};
        member.await_start();
        outcome.untimed = repeat_for(work.duration, [&] { writer.step().throw_if_error(); });
        Participant{member.rank, member.process_count, second_start.as<std::atomic<std::size_t>>()}
            .await_start();
        outcome.timed = repeat_for(work.duration, [&] {
          record_time(outcome.latencies, [&] { writer.step().throw_if_error(); });
        });
        writer.verify();
        return outcome;
      });

  WritersTimes times;
  std::vector<Stint> untimed;
  std::vector<Stint> timed;
  for (const Outcome& outcome : outcomes) {
    untimed.push_back(outcome.untimed);
    timed.push_back(outcome.timed);
    times.call.latencies.add(outcome.latencies);
  }
  times.call.value = together(untimed).nanoseconds_each();
  times.least_share =
      static_cast<double>(std::ranges::min(timed, {}, &Stint::operations).operations *
                          timed.size()) /
      static_cast<double>(together(timed).operations);
  return times;
}

Stops measure_stops(Writing writing, const MemoryWork& work) {
  constexpr int kStops = 200;
  constexpr int kCallsMeanwhile = 1000;
  struct Shared {
    std::atomic<pid_t> pid;
    std::atomic<std::uint64_t> calls;
    std::atomic<bool> done;
  };
  const BenchStore store(store_for(writing, work));
  const SharedPages pages(sizeof(Shared));
  Shared& busy = *pages.as<Shared>();
  return collect_from_processes(2, [&](const Participant& member) {
    Stops stops;
    const Client client =
        Client::attach(
            {.store = store.name(), .timeout = member.rank == 0 ? Timeout(30) : kDefaultTimeout})
            .value();
    BusyWriter writer(client, writing, work, member.rank);
    if (member.rank == 0) writer.warm_up();
    member.await_start();
    if (member.rank == 1) {
      for (busy.pid = ::getpid(); !busy.done;
           busy.calls.store(busy.calls + 1, std::memory_order_relaxed))
        writer.step().throw_if_error();
      return stops;
    }
    for (int stop = 0; stop < kStops; ++stop) {
      for (const std::uint64_t until = busy.calls + 10'000; busy.calls < until;)
        std::this_thread::sleep_for(std::chrono::microseconds(200));
      ::kill(busy.pid, SIGSTOP);
      while (std::ranges::count(client.report()->workers, true, &WorkerReport::stopped) == 0)
        std::this_thread::yield();
      stops.in_lock += client.report()->lock_holder_pid == busy.pid ? 1.0 / kStops : 0;
      Status status;
      for (int call = 0; call < kCallsMeanwhile && status; ++call) status = writer.step();
      ::kill(busy.pid, SIGCONT);
      if (status.code() != Code::kTimedOut) status.throw_if_error();
      stops.holding_up += status ? 0 : 1.0 / kStops;
    }
    busy.done = true;
    return stops;
  })[0];
}

}  // namespace spillway::bench
