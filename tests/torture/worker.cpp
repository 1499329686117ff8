#include "tests/torture/worker.hpp"

#include <algorithm>
#include <deque>
#include <optional>
#include <thread>

#include "tests/support/data.hpp"
#include "tests/torture/batches.hpp"
#include "tests/torture/forked_reader.hpp"
#include "tests/torture/perishables.hpp"
#include "tests/torture/raise_soon.hpp"
#include "tests/torture/random.hpp"

namespace spillway::torture {
namespace {

using namespace std::chrono_literals;

class Worker {
 public:
  Worker(Record& record, Client client, std::size_t lane, std::uint16_t life, std::uint64_t seed,
         std::string seats)
      : record_(record),
        client_(std::move(client)),
        lane_(lane),
        life_(life),
        seats_(std::move(seats)),
        random_(seed) {}

  [[noreturn]] void run() {
    for (std::size_t i = 0; i < kNamesPerLane; ++i) {
      if (record_.names[lane_ * kNamesPerLane + i].in_doubt()) take_up(lane_ * kNamesPerLane + i);
    }
    for (bool dying = false;; ++record_.lanes[lane_].operations) {
      if (!dying && record_.lanes[lane_].life != life_) {
        dying = true;
        raise_soon(SIGKILL, random_);
      }
      if (record_.lanes[lane_].stop_wanted.exchange(false)) raise_soon(SIGSTOP, random_);
      step();
    }
  }

 private:
  struct KeptPage {
    Page page;
    std::uint64_t seed;
  };

  void step() {
    static constexpr std::array<std::pair<std::uint64_t, void (Worker::*)()>, 16> kMix{{
        {22, &Worker::write},
        {3, &Worker::burst},
        {19, &Worker::get},
        {5, &Worker::batch},
        {1, &Worker::fork},
        {6, &Worker::use_ttl},
        {6, &Worker::read_as_stream},
        {4, &Worker::hold},
        {3, &Worker::prefetch},
        {5, &Worker::remove},
        {1, &Worker::remove_group},
        {4, &Worker::compute},
        {3, &Worker::share_ownership},
        {3, &Worker::leave_unsealed},
        {11, &Worker::use_task},
        {4, &Worker::look},
    }};
    std::uint64_t roll = random_.below(100);
    for (const auto& [share, action] : kMix) {
      if (roll < share) return (this->*action)();
      roll -= share;
    }
  }

  std::size_t own_index() { return lane_ * kNamesPerLane + random_.below(kNamesPerLane); }
  // Half of all reads go to a few names, to meet their writers and each other.
  std::size_t any_index() {
    return random_.one_in(2) ? random_.below(kLanes) * kNamesPerLane : random_.below(kNames);
  }
  std::uint64_t any_size() {
    const std::uint64_t roll = random_.below(1000);
    if (roll < 20) return 0;
    if (roll < 500) return random_.below(2 * kKiB);
    if (roll < 800) return random_.below(70 * kKiB);
    if (roll < 985) return random_.below(400 * kKiB);
    return roll < 999 ? random_.below(2500 * kKiB) : 6 * kMiB + random_.below(kMiB);
  }

  // The last worker died while it changed this name, which must become writable again. That takes a
  // moment if another worker is just taking over its slot.
  void take_up(std::size_t index) {
    const std::string name = block_name(index);
    while (!client_.contains(name) &&
           !allow(client_.create(name, 0), "create", Code::kAlreadyExists)) {
      std::this_thread::sleep_for(1ms);
    }
    record_.resolve(client_, index);
    ++record_.interrupted_writes;
  }

  void write() { write(random_.one_in(8) ? lane_ * kNamesPerLane : own_index(), false); }

  // Enough calls on small, plain blocks to earn a stash, and to be killed or stopped in it.
  void burst() {
    for (int calls = 0; calls < 60; ++calls) {
      const std::size_t index = own_index();
      random_.one_in(10) ? remove(index) : write(index, true);
      if (random_.one_in(3)) get();
    }
  }

  void write(std::size_t index, bool plain) {
    History& history = record_.names[index];
    const Version old = history.latest();
    Version next;
    next.size = plain ? 1000 * random_.below(3) + random_.below(24) : any_size();
    next.level = any_level(random_);
    next.owned = !plain && random_.one_in(8);
    next.typed = random_.one_in(3);
    next.life = life_;
    next.nonce = random_.next();
    const std::string group = group_of(index);
    PutOptions options{Level{next.level}, group.starts_with("rdd") ? "" : group.c_str(), next.owned,
                       !random_.one_in(old.exists() ? 8 : 2), next.type()};
    if (!plain && random_.one_in(4)) options.ttl = 1000h;
    testing::fill_pattern({source_.get(), next.size}, next.seed());

    history.begin(next);
    const Status written = plain
                               ? client_.put(block_name(index), {source_.get(), next.size}, options)
                               : write_somehow(block_name(index), next, options);
    if (written) {
      if (!options.replace && !record_.may_be_missing(index, old)) {
        throw Failure("lost block " + block_name(index) + ": its name was free");
      }
      return history.acknowledge();
    }
    allow(written, "a write", traits(next.level).disk ? Code::kOk : Code::kNoMemory,
          old.exists() && !options.replace ? Code::kAlreadyExists : Code::kOk);
    history.settle_on(old);
  }

  Status write_somehow(const std::string& name, Version version, const PutOptions& options) {
    const std::span<const std::byte> bytes(source_.get(), version.size);
    const std::uint64_t way = random_.below(4);
    if (way == 0) {
      Result<Writer> writer = client_.create(name, bytes.size() + random_.below(3) * 100, options);
      if (!writer) return writer.status();
      allow(writer->shrink(bytes.size()), "shrink");
      std::copy_n(bytes.data(), bytes.size(), writer->bytes().data());
      return seal(*writer, version);
    }
    if (way != 1) return client_.put(name, bytes, options);

    Result<StreamWriter> stream = client_.create_stream(name, options);
    if (!stream) return stream.status();
    for (auto rest = bytes; !rest.empty();) {
      const std::size_t count = std::min(rest.size(), 1 + random_.below(bytes.size() / 2 + 1));
      if (Status written = stream->write(rest.first(count)); !written) return written;
      rest = rest.subspan(count);
    }
    return seal(*stream, version);
  }

  template <typename AnyWriter>
  Status seal(AnyWriter& writer, Version version) {
    if (!random_.one_in(4)) return writer.seal();
    Result<View> view = writer.seal_to_view();
    if (view) keep_view({std::move(*view), version});
    return view.status();
  }

  // A view is verified again when it goes: nothing may have moved or overwritten it.
  void keep_view(KeptView kept) {
    views_.push_back(std::move(kept));
    if (views_.size() <= 1 + random_.below(2)) return;
    const auto& [view, version] = views_.front();
    if (!version.matches(view.bytes(), view.type())) throw Failure("wrong bytes under a view");
    views_.pop_front();
  }

  template <typename Handle>
  bool found(const Result<Handle>& outcome, const char* call, std::size_t index,
             std::uint64_t mark) {
    if (!allow(outcome, call, Code::kNotFound)) record_.judge_miss(index, mark);
    return outcome.ok();
  }

  void get() {
    const std::size_t index = any_index();
    const std::uint64_t mark = record_.names[index].mark();
    Result<View> view = client_.get(block_name(index), {.promote = !random_.one_in(5)});
    const Version version = record_.judge_get(index, mark, view);
    if (view && random_.one_in(6)) keep_view({std::move(*view), version});
  }

  void read_as_stream() {
    const std::size_t index = any_index();
    const std::uint64_t mark = record_.names[index].mark();
    Result<StreamReader> reader = client_.open_stream(block_name(index));
    if (!found(reader, "open_stream", index, mark)) return;
    std::vector<std::byte> bytes(reader->size());
    const std::size_t middle = random_.below(bytes.size() + 1);
    allow(reader->seek(middle), "seek");
    allow(reader->read(std::span(bytes).subspan(middle)), "read");
    allow(reader->seek(0), "seek");
    allow(reader->read(std::span(bytes).first(middle)), "read");
    record_.judge_hit(index, mark, bytes, reader->type());
  }

  void hold() {
    const std::size_t index = any_index();
    const std::uint64_t mark = record_.names[index].mark();
    Result<Hold> held = client_.hold(block_name(index));
    if (found(held, "hold", index, mark)) holds_.push_back(std::move(*held));
    if (holds_.size() > 3) holds_.pop_front();
  }

  void use_ttl() { perishables_.step(random_); }
  void batch() { use_batch(record_, client_, lane_, life_, random_); }

  void fork() {
    if (views_.empty()) return;
    fork_reader(record_, client_, views_, seats_, random_);
    if (random_.one_in(2)) views_.clear();
  }

  void prefetch() {
    const std::array names{block_name(any_index()), block_name(any_index()),
                           block_name(any_index())};
    allow(client_.prefetch(names), "prefetch");
  }

  void look() {
    const std::size_t index = any_index();
    const std::uint64_t mark = record_.names[index].mark();
    if (!client_.contains(block_name(index))) record_.judge_miss(index, mark);
    found(client_.info(block_name(index)), "info", index, mark);
    if (random_.one_in(20)) allow(client_.list(), "list");
    if (random_.one_in(20)) allow(client_.report(), "report");
  }

  void remove() { remove(own_index()); }
  void remove(std::size_t index) {
    const std::string name = block_name(index);
    History& history = record_.names[index];
    const Version old = history.latest();
    history.begin({});
    // Another worker may own it for a moment, so a remove follows.
    const bool disowned =
        old.owned && old.life == life_ && allow(client_.disown(name), "disown", Code::kNotFound);
    const bool removed = allow(client_.remove(name), "remove", Code::kNotFound);
    if (removed || !disowned) record_.judge_removal(index, removed);
    history.acknowledge();
  }

  void remove_group() {
    const std::size_t first = own_index() / kNamesPerGroup * kNamesPerGroup;
    const std::string group = group_of(first);
    if (group.empty()) return;
    if (random_.one_in(2)) {
      allow(client_.expect_blocks(group, kNamesPerGroup), "expect_blocks");
      return;
    }
    const auto members = std::span(record_.names).subspan(first, kNamesPerGroup);
    for (History& history : members) history.begin({});
    allow(client_.remove_group(group), "remove_group");
    for (History& history : members) history.acknowledge();
  }

  void compute() {
    const std::size_t index = random_.below(kComputedNames);
    const std::string name = computed_name(index);
    if (random_.one_in(3)) allow(client_.remove(name), "remove", Code::kNotFound);
    const std::uint64_t size = 100 + index * index * 5000;
    const Result<View> view = client_.get_or_compute(name, [&](Claim claim) -> Result<View> {
      enter_computation(index);
      Result<Writer> writer = claim.create(size);
      if (!writer) return writer.status();
      testing::fill_pattern(writer->bytes(), index);
      record_.computers[index] = 0;
      return writer->seal_to_view();
    });
    allow(view, "get_or_compute");
    if (view->size() != size || !testing::is_pattern(view->bytes(), index)) {
      throw Failure("wrong bytes in block " + name);
    }
  }

  void enter_computation(std::size_t index) {
    const std::uint32_t other =
        record_.computers[index].exchange(static_cast<std::uint32_t>(lane_ + 1) << 16U | life_);
    if (other != 0 && record_.lanes[(other >> 16U) - 1].life == (other & 0xffffU)) {
      throw Failure("two live workers compute " + computed_name(index));
    }
  }

  void share_ownership() {
    const std::size_t index = any_index();
    if (index / kNamesPerLane == lane_) return;
    const std::string name = block_name(index);
    // It may not be an owned block, and may be replaced or removed at any time.
    if (allow(client_.own(name), "own", Code::kNotFound, Code::kInvalidArgument)) {
      allow(client_.disown(name), "disown", Code::kNotFound, Code::kInvalidArgument);
    }
  }

  // An open writer stands in compaction's way, and is aborted or reaped.
  void leave_unsealed() {
    unsealed_.reset();
    if (random_.one_in(2)) return;
    Result<Writer> writer = client_.create("unsealed", any_size() / 4, {.replace = true});
    allow(writer, "create");
    testing::fill_pattern(writer->bytes(), 0);
    unsealed_.emplace(std::move(*writer));
  }

  void use_task() {
    if (!task_) return start_task();
    const ExecutionOptions options{random_.one_in(3) ? Pool::kOffHeap : Pool::kOnHeap, 2ms};
    const std::uint64_t size = 1 + any_size() / 2;
    switch (random_.below(8)) {
      case 0:
        return end_task();
      case 1:
        allow(task_->reserve_up_to(size, options), "reserve_up_to", Code::kTimedOut);
        return;
      case 2:
        allow(task_->release(size, options.pool), "release");
        return;
      case 3:
      case 4:
        return keep_page(consumer_->allocate(size));
      default:
        return keep_page(task_->allocate(size, options));
    }
  }

  void start_task() {
    Result<Task> task = client_.start_task();
    allow(task, "start_task");
    task_.emplace(std::move(*task));
    const auto spill = [this](std::uint64_t) {
      free_pages_beyond(0);
      return Status();
    };
    consumer_.emplace(task_->add_consumer(spill, {.wait = 2ms}).value());
  }

  void end_task() {
    free_pages_beyond(1);  // The last goes with the task.
    if (random_.one_in(2)) allow(task_->end(), "end");
    task_.reset();
    consumer_.reset();
    pages_.clear();
  }

  void keep_page(Result<Page> page) {
    if (!allow(page, "allocate", Code::kNoMemory, Code::kTimedOut)) return;
    pages_.push_back({std::move(*page), random_.next()});
    testing::fill_pattern(pages_.back().page.bytes(), pages_.back().seed);
    free_pages_beyond(3);
  }

  void free_pages_beyond(std::size_t count) {
    for (; pages_.size() > count; pages_.pop_front()) {
      if (!testing::is_pattern(pages_.front().page.bytes(), pages_.front().seed)) {
        throw Failure("wrong bytes in a page");
      }
    }
  }

  Record& record_;
  const Client client_;
  const std::size_t lane_;
  const std::uint16_t life_;
  const std::string seats_;
  Random random_;
  Perishables perishables_{client_, lane_};
  // Not a vector, which would touch it all in each short life.
  std::unique_ptr<std::byte[]> source_ = std::make_unique_for_overwrite<std::byte[]>(7 * kMiB);
  std::deque<KeptView> views_;
  std::deque<Hold> holds_;
  std::optional<Writer> unsealed_;
  std::optional<Task> task_;
  std::optional<Consumer> consumer_;
  std::deque<KeptPage> pages_;
};

}  // namespace

void run_worker(Record& record, const AttachOptions& store, std::size_t lane, std::uint16_t life,
                std::uint64_t seed, const std::string& seats) {
  Result<Client> client = Client::attach(store);
  allow(client, "attach");
  Worker(record, std::move(*client), lane, life, seed, seats).run();
}

}  // namespace spillway::torture
