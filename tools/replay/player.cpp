#include "tools/replay/player.hpp"

#include <cstring>
#include <map>
#include <random>

#include "spillway/client.hpp"

namespace spillway::tools {
namespace {

// The bytes of made-up blocks: each is a slice of one long tape of noise, at its own position.
class Tape {
 public:
  Tape() : noise_(kPeriod) {
    std::mt19937 random;
    for (char& byte : noise_) byte = static_cast<char>(random());
  }

  // Valid until the next call.
  std::string_view slice(std::uint64_t serial, std::uint64_t size) {
    const std::uint64_t start = serial * 257 % kPeriod;
    while (tape_.size() < start + size) tape_.append(noise_.data(), noise_.size());
    return std::string_view(tape_).substr(start, size);
  }

 private:
  // A prime, so that bytes that are out by whole pages do not match.
  static constexpr std::uint64_t kPeriod = 65521;
  std::vector<char> noise_;
  std::string tape_;
};

// Its calls throw Error where the trace format has no result for a failure.
class Player {
 public:
  explicit Player(Client client) : client_(std::move(client)) {}

  // Adds "result", and "promoted" where it applies.
  void play(const TraceStep& step, Json& line) {
    switch (step.op) {
      case TraceOp::kPut:
        line["result"] = put(step);
        break;
      case TraceOp::kGet:
        get(step.block, line);
        break;
      case TraceOp::kUnpin:
        unpin(step.block);
        line["result"] = "ok";
        break;
      case TraceOp::kRemove:
        line["result"] =
            failed_with(client_.remove(step.block), Code::kNotFound) ? "miss" : "removed";
        break;
      case TraceOp::kAcquire:
        line["result"] = acquire(step);
        break;
      case TraceOp::kRelease:
        task(step.task).release(step.bytes, step.pool).throw_if_error();
        line["result"] = "ok";
        break;
      case TraceOp::kEndTask:
        line["result"] = task(step.task).end().value();
        tasks_.erase(step.task);
        break;
    }
  }

 private:
  struct Contents {
    std::uint64_t serial = 0;
    std::uint64_t size = 0;
  };

  static bool failed_with(const Status& status, Code expected) {
    if (status.code() != expected) status.throw_if_error();
    return !status.ok();
  }

  const char* put(const TraceStep& step) {
    const Contents contents{++puts_, step.bytes};
    const Status stored =
        client_.put(step.block, tape_.slice(contents.serial, contents.size), {.level = step.level});
    if (stored.code() == Code::kAlreadyExists) return "exists";
    if (failed_with(stored, Code::kNoMemory)) return "rejected";
    contents_[step.block] = contents;
    return client_.info(step.block)->in_memory ? "memory" : "disk";
  }

  void get(const std::string& block, Json& line) {
    const auto before = client_.info(block);
    auto hold = client_.hold(block);
    if (failed_with(hold.status(), Code::kNotFound)) {
      line["result"] = "miss";
      return;
    }
    holds_.emplace(block, *std::move(hold));
    line["result"] = before->in_memory ? "memory" : "disk";
    if (!before->in_memory) line["promoted"] = client_.info(block)->in_memory;

    const Contents& contents = contents_.at(block);
    if (client_.get(block, {.promote = false})->text() !=
        tape_.slice(contents.serial, contents.size)) {
      throw Error({Code::kCorrupt, "block " + block + " came back with other bytes than were put"});
    }
  }

  void unpin(const std::string& block) {
    const auto hold = holds_.find(block);
    if (hold == holds_.end()) {
      throw Error({Code::kInvalidArgument,
                   "block " + block + " is not pinned; an unpin needs a get that found the block"});
    }
    holds_.erase(hold);
  }

  Json acquire(const TraceStep& step) {
    const auto granted =
        task(step.task).reserve_up_to(step.bytes, {.pool = step.pool, .wait = Timeout::zero()});
    return failed_with(granted.status(), Code::kTimedOut) ? Json("wait") : Json(*granted);
  }

  Task& task(std::uint64_t id) {
    const auto known = tasks_.find(id);
    if (known != tasks_.end()) return known->second;
    return tasks_.emplace(id, client_.start_task().value()).first->second;
  }

  Client client_;
  Tape tape_;
  std::uint64_t puts_ = 0;
  std::map<std::string, Contents> contents_;
  std::multimap<std::string, Hold> holds_;
  std::map<std::uint64_t, Task> tasks_;
};

Json with_pools(Json line, const StoreReport& report, Json (*describe)(const PoolReport&)) {
  line["on_heap"] = describe(report.on_heap);
  line["off_heap"] = describe(report.off_heap);
  return line;
}

Json pool_sizes(const PoolReport& pool) {
  return {{"unified", pool.unified}, {"storage_region", pool.storage_region}};
}

Json pool_use(const PoolReport& pool) {
  return {{"storage_used", pool.storage_used}, {"execution_used", pool.execution_used}};
}

}  // namespace

Status play_trace(const Trace& trace, AttachOptions store,
                  const std::function<Status(const Json&)>& emit) {
  Json evicted = Json::array();
  store.on_eviction = [&evicted](const Eviction& eviction) {
    evicted.push_back({{"block", eviction.name}, {"to", eviction.on_disk ? "disk" : "gone"}});
  };
  const auto client = Client::attach(std::move(store));
  if (!client) return client.status();
  const auto empty = client->report();
  if (!empty) return empty.status();
  if (Status shown = emit(with_pools(trace.header, *empty, pool_sizes)); !shown) return shown;

  Player player(*client);
  for (const TraceStep& step : trace.steps) {
    try {
      Json line = step.request;
      player.play(step, line);
      line["evicted"] = std::exchange(evicted, Json::array());
      emit(with_pools(std::move(line), client->report().value(), pool_use)).throw_if_error();
    } catch (const Error& error) {
      return {error.status().code(), step.place + ": " + error.what()};
    }
  }
  return {};
}

}  // namespace spillway::tools
