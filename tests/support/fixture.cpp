#include "tests/support/fixture.hpp"

#include "iouring/spill_store.hpp"
#include "shm/coordinator/startup/store_file.hpp"
#include "shm/report/monitor.hpp"
#include "shm/segment/layout/version.hpp"
#include "shm/store/transactions/lock.hpp"
#include "shm/upgrade/migration.hpp"
#include "tests/support/tamper.hpp"

namespace spillway::testing {

using ::testing::AssertionFailure;
using ::testing::AssertionSuccess;

AssertionResult says(const std::string& text, const Words& parts) {
  for (const std::string& part : parts) {
    if (text.find(part) == std::string::npos) {
      return AssertionFailure() << "no \"" << part << "\" in: " << text;
    }
  }
  return AssertionSuccess();
}

AssertionResult fails_with(const Status& status, Code code, const Words& parts) {
  if (status.code() == code) return says(status.message(), parts);
  return AssertionFailure() << "code " << static_cast<int>(status.code()) << " instead of "
                            << static_cast<int>(code) << ": " << status.message();
}

std::uint64_t seed_of(std::string_view name) { return std::hash<std::string_view>()(name); }

Status put_block(const Client& client, const std::string& name, std::uint64_t size,
                 const PutOptions& options) {
  return client.put(name, pattern(size, seed_of(name)), options);
}

AssertionResult is_block(std::span<const std::byte> bytes, const std::string& name,
                         std::uint64_t size) {
  if (bytes.size() == size && is_pattern(bytes, seed_of(name))) return AssertionSuccess();
  return AssertionFailure() << name << " has " << bytes.size() << " wrong bytes";
}

AssertionResult reads_back(const Client& client, const std::string& name, std::uint64_t size) {
  const Result<View> view = client.get(name);
  return view ? is_block(view->bytes(), name, size) : succeeded(view);
}

Status Series::put(const Client& client, const PutOptions& options) const {
  for (int i = 0; i < count; ++i) {
    if (Status stored = put_block(client, (*this)[i], size, options); !stored) return stored;
  }
  return {};
}

AssertionResult Series::read_back(const Client& client) const {
  for (int i = 0; i < count; ++i) {
    if (AssertionResult read = reads_back(client, (*this)[i], size); !read) return read;
  }
  return AssertionSuccess();
}

Status Series::remove(const Client& client) const {
  for (int i = 0; i < count; ++i) {
    if (Status removed = client.remove((*this)[i]); !removed) return removed;
  }
  return {};
}

void stay_in_a_transaction(const TestStore& store, const Latch& inside) {
  const auto mapped = map_segment(store.name());
  const alloc::Id slot = segment::kFirstWorkerSlot + store.report().workers.back().slot;
  store::Lock locked(*mapped, {slot, mapped->slots[slot].incarnation});
  locked.acquire({}).throw_if_error();
  Tamper::transaction(mapped->control.journal)
      .add(mapped->pool(Pool::kOnHeap).ledger.storage, 4096);
  inside.post();
  sleep_until_killed();
}

bool workers_wait_for(const TestStore& store, const std::string& what, int count) {
  return eventually([&] {
    return std::ranges::count(store.report().workers, what, &WorkerReport::waiting_for) == count;
  });
}

bool disk_comes_to_rest(const TestStore& store) {
  return eventually([&] { return store.report().disk.pending_writes == 0; });
}

std::shared_ptr<segment::Segment> map_segment(const std::string& store) {
  return segment::Segment::open(store).value();
}

std::string segment_path(const std::string& store) {
  return segment::StoreName::parse(store)->path();
}

Served::Served(Words flags, const CommandOptions& options)
    : server([&] {
        flags.insert(flags.begin(), {"serve", "--store", name, "--spill-dir", spill.path()});
        return start_spillway(flags, options);
      }()) {
  EXPECT_TRUE(eventually([&] { return !server.out().empty(); })) << server.err();
}

Served::~Served() {
  const CommandResult checked = run({"check"});
  EXPECT_EQ(checked.status, 0) << checked;
  EXPECT_EQ(run({"stop"}).status, 0);
}

CommandResult Served::run(Words words) const {
  return run_spillway(std::move(words), {.environment = {{"SPILLWAY_STORE", name}}});
}

void BothBackends::SetUp() {
  if (GetParam() != iouring::Backend::kUring) return;
  if (const Status ring = iouring::probe_io_uring(); !ring) GTEST_SKIP() << ring.message();
}

StoreConfig BothBackends::config(std::uint64_t pool_size) const {
  StoreConfig config = plain_pool(pool_size);
  config.spill_directories = {spill_.path()};
  config.spill.backend = GetParam();
  config.spill.wrap_device = faults_.wrapper();
  return config;
}

StoreReport report_after_upgrade(const std::string& store) {
  const auto mapped = map_segment(store);
  auto old = upgrade::OldStore::open(mapped->file, segment::kLayoutVersion).value();
  const auto copy =
      coordinator::create_segment(mapped->file.create_successor().value(), old.shape(), "id", {})
          .value();
  upgrade::migrate(old, old.take_inventory().value(), *copy, [](double) {
    return Status();
  }).throw_if_error();
  return report::Monitor(copy).report().value();
}

}  // namespace spillway::testing
