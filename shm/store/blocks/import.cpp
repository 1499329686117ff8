#include "shm/store/blocks/import.hpp"

#include "shm/store/blocks/groups.hpp"
#include "shm/store/directory/latch.hpp"
#include "shm/store/disk/staging.hpp"
#include "shm/store/expiry/leases.hpp"
#include "shm/store/internal/advance.hpp"
#include "shm/store/placement/memory.hpp"

namespace spillway::store {
namespace {

void note_imported_copy(Locked& locked, Id id, const iouring::Location& copy) {
  BlockEntry& entry = locked.entry(id);
  txn(locked).set(entry.disk_file, copy.file);
  txn(locked).set(entry.disk_offset, static_cast<std::uint32_t>(copy.offset));
  txn(locked).set(entry.disk_length, static_cast<std::uint32_t>(copy.length));
}

bool place_imported(Locked& locked, Id id, std::uint64_t charge) {
  if (charge > locked.segment.pool(locked.entry(id).pool).ledger.free()) return false;
  take_memory(locked, id, charge);
  return locked.entry(id).place() == Place::kResident;
}

}  // namespace

Result<Id> import_block(Lock& lock, const ImportedBlock& imported) {
  Times times = imported.times;
  if (times.sealed_at == 0) times.sealed_at = times_from_now().sealed_at;
  NewBlock block = imported.block;
  if (times.expires_at != 0) block.ttl = {};  // Any ttl gets it a row of expiries.
  while (const std::optional<Table> table = lacking_row(lock, block)) {
    // Or grow() would wait for the coordinator's loop, which is not running yet.
    lock.control.rows_wanted[static_cast<std::size_t>(*table)] = false;
    if (Status grown = grow(lock, *table, {}); !grown) return grown;
  }
  if (Status latched = latch(lock, block.name.hash, {}); !latched) return latched;
  const NameSite site = locate(lock, block.name);
  if (site.sealed != kNil) return name_taken(block.name.text);
  if (!imported.in_memory)
    return store_on_disk(lock, block, site, imported.length, imported.type, times, imported.copy);
  const Id id = open_draft(lock, block, site, false, 0);
  while (imported.staged && !stage_draft(lock, id, imported.length)) {
    if (Status grown = grow(lock, Table::kStaging, {}); !grown) return grown;
  }
  if (!imported.staged && !place_imported(lock, id, alloc::charge_for(imported.length))) {
    remove_block(lock, id);
    return Status(Code::kNoMemory,
                  "block " + quote_name(block.name.text) + " does not fit its pool");
  }
  if (Status sealed = seal(lock, id, imported.length, imported.type, false, times); !sealed)
    return sealed;
  if (imported.copy.file != 0) {
    note_imported_copy(lock, id, imported.copy);
    for (const Step step : {Step::kQueueWrite, Step::kStartWrite, Step::kFinishWrite})
      advance(lock, id, step);
    txn(lock).commit();
  }
  return id;
}

Status import_group(Lock& lock, const ImportedGroup& imported) {
  if (imported.lease_ends != 0) {
    if (Status leased = lease_group_until(lock, imported.name, imported.lease_ends, {}); !leased)
      return leased;
  }
  if (Status expected = expect_blocks(lock, imported.name, imported.expected_blocks, {}); !expected)
    return expected;
  if (const Id group = find_group(lock, imported.name); group != kNil) {
    lock.segment.groups[group].history.lost_blocks = imported.lost_blocks;
    txn(lock).set(lock.segment.groups[group].level, imported.level);
    txn(lock).commit();
  }
  return {};
}

void enter_totals(Locked& locked, std::uint64_t puts, std::uint64_t evictions,
                  std::uint64_t drops) {
  segment::Statistics& statistics = locked.control.statistics;
  txn(locked).set(statistics.puts, puts);
  txn(locked).set(statistics.evictions, evictions);
  txn(locked).set(statistics.drops, drops);
  txn(locked).commit();
}

}  // namespace spillway::store
