// Leaves a store of release 0.2.0 in a given state. It builds only against that release: see
// `make`.

#include <spdlog/spdlog.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "contents.hpp"
#include "shm/coordinator/admin.hpp"
#include "shm/coordinator/coordinator.hpp"
#include "shm/segment/slot_lease.hpp"
#include "shm/store/directory.hpp"
#include "shm/store/leases.hpp"
#include "shm/store/transit.hpp"

namespace {

using namespace spillway;
using namespace spillway::testing;
using namespace spillway::testing::layout_2;
using namespace std::chrono_literals;
using segment::Segment;

std::string store_name;

Client attach() { return Client::attach(store_name).value(); }

void die_when(std::function<bool()> condition) {
  static const std::function<bool()> time_to_die = std::move(condition);
  alloc::crash_point_hook = [] {
    if (time_to_die()) ::raise(SIGKILL);
  };
}

pid_t spawn(const std::function<void()>& body) {
  const pid_t pid = ::fork();
  if (pid != 0) return pid;
  ::alarm(20);
  body();
  ::_exit(0);
}

void require(bool reached) {
  if (!reached) throw std::runtime_error("the state was not reached");
}

void await(pid_t pid, int wanted_status) {
  int status = 0;
  ::waitpid(pid, &status, 0);
  require(status == wanted_status);
}

void kill_and_await(pid_t pid) {
  ::kill(pid, SIGKILL);
  await(pid, SIGKILL);
}

template <typename Holds>
bool any_entry(const Segment& segment, Holds holds) {
  return std::any_of(segment.entries + 1, segment.entries + 1 + segment.control.blocks.high_water,
                     holds);
}

int busy_transit_cells(const Segment& segment) {
  return std::count_if(segment.transit, segment.transit + 4, [](const auto& cell) {
    return store::stage_of(cell) == store::TransitStage::kSubmitted;
  });
}

void serve(const coordinator::StoreConfig& config) {
  static const auto served = coordinator::Coordinator::start(config).value();
  std::signal(SIGTERM,
              [](int) { served->request_stop(coordinator::Coordinator::Exit::kKeepStore); });
  const auto segment = Segment::open(store_name).value();
  die_when([&] {
    return segment->control.journal.progress == 0 && busy_transit_cells(*segment) >= 2 &&
           any_entry(*segment, [](auto& row) { return row.place() == store::Place::kReading; }) &&
           any_entry(*segment, [](auto& row) { return row.copy() == store::Copy::kWriting; });
  });
  served->run().throw_if_error();
}

void put(const Client& client, const Block& block, Timeout ttl = kForever) {
  PutOptions options{.level = block.level, .group = block.group, .replace = true};
  options.ttl = ttl;
  client.put(block.name, bytes_of(block.size), options).throw_if_error();
}

void fill(bool persistent) {
  const Client client = attach();
  layout_1::fill(client);
  for (const Block& block : more_blocks()) {
    if (block.name == "under the lease") {
      if (persistent) client.flush().throw_if_error();
      client.lease_group("leased", kCentury).throw_if_error();
    }
    put(client, block, block.name == "expiring" ? kCentury : kForever);
    put(client, {"hole after " + block.name, 20000, Level::kDiskOnly});
  }
  client.lease_group("only leased", kCentury).throw_if_error();
  if (persistent) client.flush().throw_if_error();
  for (const Block& block : more_blocks())
    client.remove("hole after " + block.name).throw_if_error();
  if (persistent) client.flush().throw_if_error();
}

// A spill, a restore, a put to disk and a private read are all under way.
void die_with_disk_busy(const Segment& segment, pid_t server) {
  ::kill(server, SIGSTOP);
  const std::array workers{
      spawn([] { (void)attach().get("two frames", {.promote = false}); }),
      spawn([] { put(attach(), {"in transit", 5000, Level::kDiskOnly}); }), spawn([] {
        const Client client = attach();
        client.prefetch(std::vector<std::string>{"spilled"}).status().throw_if_error();
        client.put("owned", bytes_of(kKiB), {.level = Level::kOffHeap, .owned = true})
            .throw_if_error();
        (void)client.create("draft", 512 * kKiB - kKiB, {.level = Level::kOffHeap});
      })};
  std::this_thread::sleep_for(1s);
  ::kill(server, SIGCONT);
  await(server, SIGKILL);
  for (const pid_t worker : workers) kill_and_await(worker);
}

// The last change is committed, and its worker dies before readers can see it.
void die_with_unsaved_changes(const Segment& segment, pid_t server) {
  await(spawn([&] {
          const Client client = attach();
          const std::vector<Block> blocks = unsaved_blocks();
          for (const Block& block : std::span(blocks).first(blocks.size() - 1)) put(client, block);
          client.remove("removed late").throw_if_error();
          ::kill(server, SIGKILL);
          std::this_thread::sleep_for(200ms);
          die_when([&] { return segment.control.journal.progress >> 63U != 0; });
          put(client, blocks.back());
        }),
        SIGKILL);
  await(server, SIGKILL);
  require(segment.control.saving.changed() && segment.control.saving.taken_since_ms == 0);
}

// A block whose ttl, and a group whose lease, ends while there is no coordinator.
void leave_what_has_lapsed(const Segment& segment) {
  const Client client = attach();
  put(client, {"expired", 10, Level::kMemoryAndDisk}, 1ms);
  put(client, {"lapsed", 10, Level::kMemoryAndDisk, true, false, "lapsed"});
  const auto lease = segment::SlotLease::try_take(segment, segment::kCheckerSlot).value();
  store::Lock lock(segment, lease->tenure());
  lock.acquire({}).throw_if_error();
  // So early that it has passed on any machine.
  const auto uptime = std::chrono::floor<Timeout>(segment::Clock::now().time_since_epoch());
  store::lease_group(lock, "lapsed", 1ms - uptime, {}).throw_if_error();
}

void forget_this_machine(const Segment& segment) {
  segment.preamble.directories_text.fill('\0');
  for (alloc::Id slot = 0; slot < segment.control.slot_limit; ++slot) {
    for (auto& word : segment.slots[slot].command) word = 0;
  }
}

}  // namespace

// maker STATE STORE DIRECTORY
int main(int, char** argv) {
  const std::string state = argv[1];
  const bool persistent = state.starts_with("persistent");
  store_name = argv[2];
  spdlog::set_level(spdlog::level::warn);
  coordinator::StoreConfig config{
      .store = store_name,
      .memory = alloc::MemorySettings{2 * kMiB, 512 * kKiB, 0, 0.75, 0.25},
      .max_workers = 8,
      .unroll_threshold = 4096,
      .unroll_growth = 2,
      .evict_when_full = true};
  config.spill.limit = kSpillLimit;
  config.spill.compress = true;
  if (state != "kept") config.max_blocks = 100;
  if (persistent) config.persist = argv[3];
  if (!persistent) config.spill_directories = {argv[3]};

  const pid_t server = spawn([&] { serve(config); });
  std::this_thread::sleep_for(1s);
  await(spawn([&] { fill(persistent); }), 0);
  std::this_thread::sleep_for(2s);
  const auto segment = Segment::open(store_name).value();

  if (state == "persistent_stopped") {
    coordinator::stop_store(store_name).throw_if_error();
    await(server, 0);
  } else if (state == "persistent_crashed") {
    die_with_unsaved_changes(*segment, server);
  } else if (state == "disk_busy") {
    die_with_disk_busy(*segment, server);
  } else {
    ::kill(server, SIGTERM);
    await(server, 0);
    await(spawn([&] { leave_what_has_lapsed(*segment); }), 0);
  }
  forget_this_machine(*segment);
}
