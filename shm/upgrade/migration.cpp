#include "shm/upgrade/migration.hpp"

#include <algorithm>

#include "shm/segment/memory/backing.hpp"
#include "shm/store/audit/audit.hpp"
#include "shm/store/blocks/import.hpp"
#include "shm/store/eviction/stamps.hpp"

namespace spillway::upgrade {
namespace {

class Migration {
 public:
  Migration(OldStore& old, const Inventory& inventory, const segment::Segment& segment,
            const Progress& progress)
      : old_(old),
        inventory_(inventory),
        segment_(segment),
        progress_(progress),
        lock_(segment, {segment::kCoordinatorSlot, 1}),
        all_work_(inventory.bytes_in_memory + inventory.block_rows.size() * kWorkPerBlock + 1) {}

  Status run() {
    if (Status acquired = lock_.acquire({}); !acquired) return acquired;
    if (Status carried = carry_blocks(); !carried) return carried;
    if (Status carried = carry_groups(); !carried) return carried;
    if (Status carried = carry_user_memory(); !carried) return carried;
    carry_disk_settings();
    carry_unsaved_time();
    carry_counters();
    if (Status sound = old_.soundness(); !sound) return sound;
    // Now, while the old store is there to go back to.
    const Result<store::Audit> audit = store::audit(lock_, {});
    if (!audit) return audit.status();
    return audit->problems.empty() ? progress_(1) : old_.damaged(audit->problems.front());
  }

 private:
  // Work is measured in bytes copied.
  static constexpr std::uint64_t kWorkPerBlock = kKiB;
  static constexpr std::uint64_t kWorkPerReport = 8 * kMiB;

  Status note_work(std::uint64_t work) {
    const std::uint64_t before = std::exchange(work_, work_ + work);
    if (before / kWorkPerReport == work_ / kWorkPerReport) return {};
    return progress_(static_cast<double>(work_) / static_cast<double>(all_work_));
  }

  Result<store::Id> carry(const OldBlock& block) {
    const Result<store::Id> id = store::import_block(
        lock_,
        {.block = {store::Name(block.name), inventory_.groups.at(block.group).name, block.level},
         .length = block.length,
         .type = block.type,
         .in_memory = block.in_memory,
         .staged = block.staged,
         .copy = block.copy,
         .times = block.times});
    if (id.code() == Code::kAlreadyExists)
      return old_.damaged("two blocks are named " + store::quote_name(block.name));
    if (id.code() == Code::kNoMemory) return old_.damaged(id.message());
    if (!id) return id.status();
    std::byte* extent = segment_.writable(segment_.keys[*id].extent.start);
    for (std::uint64_t from = 0; block.in_memory && from < block.length; from += kWorkPerReport) {
      const std::uint64_t count = std::min(kWorkPerReport, block.length - from);
      old_.copy_payload(block, from, {extent + from, count});
      if (Status going = note_work(count); !going) return going;
    }
    if (Status going = note_work(kWorkPerBlock); !going) return going;
    return *id;
  }

  Status carry_blocks() {
    std::vector<std::pair<std::uint64_t, store::Id>> uses;
    uses.reserve(inventory_.block_rows.size());
    for (const std::uint32_t row : inventory_.block_rows) {
      const OldBlock block = old_.block(row);
      const Result<store::Id> id = carry(block);
      if (!id) return id.status();
      uses.emplace_back(block.last_use, *id);
    }
    // Stamped anew, as the old store's clock may not be this one's.
    std::ranges::sort(uses);
    for (const auto& use : uses) store::touch(segment_, use.second);
    return {};
  }

  Status carry_groups() {
    for (const OldGroup& group : inventory_.groups) {
      if (!group.in_use()) continue;
      Status entered = store::import_group(lock_, {.name = group.name,
                                                   .level = group.level,
                                                   .expected_blocks = group.expected_blocks,
                                                   .lost_blocks = group.lost_blocks,
                                                   .lease_ends = group.lease_ends});
      if (!entered) return entered;
    }
    return {};
  }

  // Its objects hold offsets and no pointers, so they may move.
  Status carry_user_memory() {
    const segment::Description::UserMemory& from = old_.description.user_memory;
    const auto is_set = [&](const segment::Field& flag) { return old_.bytes.number(flag) != 0; };
    if (!is_set(from.backed)) return {};
    const segment::Region region = segment_.layout.user;
    if (Status backed = segment_.back(region); !backed) return backed;
    old_.bytes.copy(from.offset, {segment_.writable(region.offset), region.size});
    segment::UserMemoryControl& user = segment_.control.user_memory;
    user.backed = true;
    user.formatted = is_set(from.formatted);
    const bool was_changing = is_set(from.lock) && !is_set(old_.description.user_memory_only_read);
    user.damaged = is_set(from.damaged) || (was_changing && is_set(from.formatted));
    return {};
  }

  void carry_disk_settings() {
    const segment::Description::Disk& from = old_.description.disk;
    segment::DiskStatistics& disk = segment_.control.statistics.disk;
    disk.given_limit.set(old_.bytes.number(from.limit));
    disk.compress.set(old_.bytes.number(from.compress));
    disk.evict_when_full.set(old_.bytes.number(from.evict_when_full));
  }

  // Adoption finds what is unsaved by comparing with the catalog, and needs only to know since
  // when.
  void carry_unsaved_time() {
    const segment::Description::Unsaved& from = old_.description.unsaved;
    segment_.control.saving.changed_since_ms = old_.bytes.number(from.changed_since);
    segment_.control.saving.taken_since_ms = old_.bytes.number(from.taken_since);
  }

  void carry_latency(const segment::Field& from, segment::LatencyHistogram& to) {
    std::uint64_t row = 0;
    for (segment::Counter& bucket : to.buckets) bucket.add(old_.bytes.number(from, row++));
    to.sum.add(old_.bytes.number(from, row));
    to.max.raise_to(old_.bytes.number(from, row + 1));
  }

  void carry_stripes(segment::Slot& first_slot) {
    OldBytes& bytes = old_.bytes;
    const segment::Description::Stripes& from = old_.description.stripes;
    const segment::Description::Groups& groups = old_.description.groups;
    const std::uint64_t last_group = std::min(bytes.number(groups.last_row), groups.rows);
    const std::uint64_t rows =
        from.groups == 0 ? 0 : (last_group / from.groups + 1) * from.hit_rows;
    for (std::uint64_t row = 0; row < rows; ++row) {
      first_slot.memory_hits += bytes.number(from.memory_hits, row);
      first_slot.disk_hits += bytes.number(from.disk_hits, row);
    }
    segment::DiskTraffic& reads = segment_.control.statistics.disk.reads;
    segment::Field latency = from.read_latency;
    for (std::uint64_t row = 0; row < from.read_rows; ++row) {
      reads.blocks.add(bytes.number(from.read_blocks, row));
      reads.bytes.add(bytes.number(from.read_bytes, row));
      reads.busy_ns.add(bytes.number(from.read_busy_ns, row));
      carry_latency(latency, reads.latency);
      latency.offset += from.read_blocks.stride;
    }
  }

  void carry_counters() {
    OldBytes& bytes = old_.bytes;
    const segment::Description::Counters& from = old_.description.counters;
    segment::Statistics& statistics = segment_.control.statistics;
    const segment::Description::Stashes& stashes = old_.description.stashes;
    const std::uint64_t drops = bytes.sum(stashes, stashes.drops);
    store::enter_totals(
        lock_, bytes.number(from.puts) + bytes.sum(stashes, stashes.puts),
        bytes.number(from.evictions) + bytes.sum(stashes, stashes.evictions_to_disk) + drops,
        bytes.number(from.drops) + drops);
    const auto others = segment::lasting_counters(statistics);
    for (std::size_t i = 0; i < others.size(); ++i) others[i]->set(bytes.number(from.others[i]));
    carry_latency(from.write_latency, statistics.disk.writes.latency);
    carry_latency(from.read_latency, statistics.disk.reads.latency);

    // Reports sum these over the slots that have been used.
    const segment::Description::Slots& slots = old_.description.slots;
    segment::Slot& first_slot = segment_.slots[segment::kFirstWorkerSlot];
    segment_.control.slot_limit = segment::kFirstWorkerSlot + 1;
    for (std::uint64_t row = 0; row < slots.rows; ++row) {
      first_slot.memory_hits += bytes.number(slots.memory_hits, row);
      first_slot.disk_hits += bytes.number(slots.disk_hits, row);
      first_slot.misses += bytes.number(slots.misses, row);
    }
    carry_stripes(first_slot);
    ++segment_.control.growth;
  }

  OldStore& old_;
  const Inventory& inventory_;
  const segment::Segment& segment_;
  const Progress& progress_;
  store::Lock lock_;
  std::uint64_t all_work_;
  std::uint64_t work_ = 0;
};

}  // namespace

std::uint64_t bytes_to_migrate(OldStore& old, const Inventory& inventory,
                               const segment::Shape& shape) {
  const segment::Layout layout(shape);
  std::uint64_t bytes = segment::Segment::up_front_bytes(shape);
  if (old.bytes.number(old.description.user_memory.backed) != 0) bytes += shape.sizes.user;
  const auto add = [&](segment::Table which, std::uint64_t used) {
    const segment::TableLayout& table = layout.table(which);
    if (used < table.first_rows) return;
    // The last step of growth may be nearly unused, and so may each column's last huge page.
    const std::uint64_t rows = used + std::min<std::uint64_t>(used, table.longest_step);
    for (const segment::Region& column : table.columns)
      bytes += alloc::round_up(table.bytes(column, 1) * rows, segment::kHugePageSize);
  };
  add(segment::Table::kBlocks, segment::kFirstBlockRow + inventory.block_rows.size());
  add(segment::Table::kBuckets, segment::kFirstBlockRow + inventory.block_rows.size());
  if (inventory.any_expires)
    add(segment::Table::kExpiries, segment::kFirstBlockRow + inventory.block_rows.size());
  add(segment::Table::kStaging, inventory.staged_bytes / iouring::kFrameSize);
  add(segment::Table::kNameTails, inventory.name_tail_rows);
  add(segment::Table::kGroups, inventory.groups.size());
  return bytes;
}

Status migrate(OldStore& old, const Inventory& inventory, const segment::Segment& segment,
               const Progress& progress) {
  return Migration(old, inventory, segment, progress).run();
}

}  // namespace spillway::upgrade
