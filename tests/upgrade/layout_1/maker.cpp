// Leaves a store of release 0.1.0 in a given state. It builds only against that release: see
// `make`.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "contents.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/segment/slot_lease.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/moves.hpp"

namespace {

using namespace spillway;
using namespace spillway::testing::layout_1;
using namespace std::chrono_literals;
using segment::Segment;

std::string store_name;
std::function<bool()> time_to_die;

void die_when(std::function<bool()> condition) {
  time_to_die = std::move(condition);
  alloc::crash_point_hook = [] {
    if (time_to_die()) ::raise(SIGKILL);
  };
}

pid_t spawn(const std::function<void()>& body) {
  const pid_t pid = ::fork();
  if (pid != 0) return pid;
  ::alarm(60);
  body();
  ::_exit(0);
}

void await(pid_t pid, int wanted_status) {
  int status = 0;
  ::waitpid(pid, &status, 0);
  if (status != wanted_status) throw std::runtime_error("the state was not reached");
}

template <typename Holds>
bool any_entry(const Segment& segment, Holds holds) {
  return std::any_of(segment.entries + 1, segment.entries + 1 + segment.control.blocks.high_water,
                     holds);
}

void serve(const coordinator::StoreConfig& config) {
  static const auto served = coordinator::Coordinator::start(config).value();
  std::signal(SIGTERM,
              [](int) { served->request_stop(coordinator::Coordinator::Exit::kKeepStore); });
  const auto segment = Segment::open(store_name).value();
  die_when([&] {
    return segment->control.journal.progress == 0 &&
           any_entry(*segment, [](auto& entry) { return entry.place == store::Place::kReading; }) &&
           any_entry(*segment, [](auto& entry) { return entry.copy == store::Copy::kWriting; });
  });
  served->run().throw_if_error();
}

// With all that a worker can hold.
void die_replacing(const Segment& segment, bool committed) {
  const Client client = Client::attach(store_name).value();
  const auto draft = client.create("draft", 5000, {.group = "drafts"}).value();
  auto task = client.start_task().value();
  const auto page = task.allocate(8192).value();
  const auto view = client.get("rdd_7_0").value();
  for (const Block& block : blocks()) {
    if (block.in_memory) client.get(block.name).status().throw_if_error();
  }
  client.put("owned", bytes_of(300), {.group = "table", .owned = true}).throw_if_error();
  const alloc::Id old = store::find_visible(segment, store::Name("replaced")).id;
  die_when([&] {
    const std::uint64_t progress = segment.control.journal.progress;
    return segment.entries[old].phase == store::Phase::kDoomed &&
           (!committed || (progress >> 63U != 0 && (progress & 0xffffU) != 0));
  });
  const auto replace = [&](int&) {
    (void)client.put("replaced", bytes_of(kReplacementSize),
                     {.level = Level::kMemoryOnly, .replace = true});
  };
  int unused = 0;
  if (committed) return replace(unused);
  (void)UserMemory(client).update<int>("answer", replace);
}

// After the second chunk is copied, and before that is recorded.
void die_moving(const Segment& segment, bool upward) {
  // The last of these bounds the hole above, so that the move takes several chunks.
  const Client client = Client::attach(store_name).value();
  for (const char* name : {"below", "above", "owned"})
    client.put(name, bytes_of(64 * kKiB), {.level = Level::kOffHeap, .owned = true})
        .throw_if_error();
  for (const char* name : {"below", "above"}) client.remove(name).throw_if_error();

  const auto lease = segment::SlotLease::try_take(segment, segment::kCoordinatorSlot).value();
  store::Locked locked(segment, lease->tenure());
  locked.acquire({}).throw_if_error();
  const alloc::Id slider = store::find_visible(segment, store::Name("slider")).id;
  if (!store::begin_slide(locked, slider, upward)) return;
  locked.release();
  die_when([&] { return segment.control.move.copied != 0; });
  store::copy_moving_block(segment);
}

void die_with_disk_busy(const Segment& segment, pid_t server) {
  ::kill(server, SIGSTOP);
  const pid_t worker = spawn([] {
    const Client client = Client::attach(store_name).value();
    client.prefetch(std::vector<std::string>{"spilled"}).status().throw_if_error();
    (void)client.create("draft", 512 * kKiB, {.level = Level::kOffHeap});
  });
  while (segment.control.write_queue.empty()) std::this_thread::sleep_for(10ms);
  std::this_thread::sleep_for(200ms);
  ::kill(server, SIGCONT);
  await(server, SIGKILL);
  ::kill(worker, SIGKILL);
  await(worker, SIGKILL);
}

void forget_this_machine(const Segment& segment) {
  segment.preamble.directories_text.fill('\0');
  for (alloc::Id slot = 0; slot < segment.control.slot_limit; ++slot) {
    for (auto& word : segment.slots[slot].command) word = 0;
  }
}

}  // namespace

// maker STATE STORE SPILL_DIR
int main(int, char** argv) {
  const std::string state = argv[1];
  store_name = argv[2];
  coordinator::StoreConfig config{
      .store = store_name,
      .memory = alloc::MemorySettings{2 * kMiB, 512 * kKiB, 0, 0.75, 0.25},
      .max_workers = 8,
      .unroll_threshold = 4096,
      .unroll_growth = 2,
      .spill_directories = {argv[3]}};
  if (state != "kept") config.max_blocks = 100;

  const pid_t server = spawn([&] { serve(config); });
  std::this_thread::sleep_for(1s);
  await(spawn([] { fill(Client::attach(store_name).value()); }), 0);
  std::this_thread::sleep_for(500ms);
  const auto segment = Segment::open(store_name).value();

  if (state == "disk_busy") {
    die_with_disk_busy(*segment, server);
  } else {
    ::kill(server, state == "kept" ? SIGTERM : SIGKILL);
    await(server, state == "kept" ? 0 : SIGKILL);
  }
  if (state == "open_journal" || state == "half_published")
    await(spawn([&] { die_replacing(*segment, state == "half_published"); }), SIGKILL);
  if (state.starts_with("moving"))
    await(spawn([&] { die_moving(*segment, state == "moving_up"); }), SIGKILL);
  forget_this_machine(*segment);
}
