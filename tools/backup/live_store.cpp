#include "tools/backup/live_store.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <thread>

#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/directory/block_info.hpp"
#include "shm/store/disk/jobs.hpp"
#include "shm/store/expiry/expiry.hpp"
#include "shm/store/expiry/times.hpp"
#include "shm/store/persist/shards.hpp"
#include "shm/store/transactions/life.hpp"

namespace spillway::tools {

LiveStore::LiveStore(Client client)
    : client_(std::move(client)),
      segment_(detail::Access::attachment_of(client_).mapped()),
      coordinator_starts_(segment_->control.statistics.coordinator_starts) {}

Result<LiveStore> LiveStore::attach(const AttachOptions& options) {
  Result<Client> client = Client::attach(options);
  if (!client) return client.status();
  LiveStore live(std::move(*client));
  const segment::StoreName& name = live.segment_->file.name();
  if (live.segment_->shape.persistent == 0) {
    return Status(Code::kInvalidArgument,
                  "store " + name.text() +
                      " is scratch space, so it cannot be backed up; serve one with --persist DIR");
  }
  if (::geteuid() != name.user && ::geteuid() != 0) {
    return Status(
        Code::kPermissionDenied,
        "store " + name.text() + " is another user's, and only they or root can back it up");
  }
  return live;
}

bool LiveStore::compresses() const { return segment_->control.statistics.disk.compress != 0; }

bool LiveStore::has_restarted() const {
  return segment_->stopped() ||
         segment_->control.statistics.coordinator_starts != coordinator_starts_;
}

Result<std::unique_ptr<iouring::Catalog::Contents>> LiveStore::flush_and_read_catalog(
    const std::function<void(double)>& on_progress) const {
  constexpr int kMostReads = 5;
  if (Status flushed = client_.flush(on_progress); !flushed) return flushed;
  const std::string path = directories().front();
  const os::Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) {
    const int error = errno;
    return os::system_error(error, "cannot open " + store::quote_name(path),
                            "back up from where the store's directories are mounted");
  }
  const iouring::Catalog catalog(directory.get(), path, {});
  // On a full volume it is rewritten in place, which can tear a read.
  for (int reads = 1;; ++reads) {
    auto contents = catalog.read();
    Status whole = contents ? catalog.require_complete(**contents) : contents.status();
    if (whole.ok()) {
      const std::optional<iouring::Manifest>& manifest = (*contents)->replay.manifest;
      if (manifest &&
          (segment_->shape.read_only != 0 || manifest->store_id == client_.store_id())) {
        return contents;
      }
      whole = {Code::kIo, store::quote_name(path) + " does not hold store " + client_.store() +
                              "; back up from where the store's directories are mounted"};
    }
    if (reads == kMostReads) return whole;
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

bool LiveStore::depends_on(const iouring::CatalogEntry& catalog_entry) const {
  if (segment_->stopped()) return false;
  const store::Found found = store::find_live(*segment_, store::Name(catalog_entry.name));
  if (found.id == store::kNil) return false;
  const store::BlockEntry& entry = segment_->entries[found.id];
  return !store::is_cached(entry.condition) && store::disk_copy_of(entry) == catalog_entry.copy;
}

Result<StreamReader> LiveStore::open_current(iouring::CatalogEntry& catalog_entry) {
  const segment::Segment& segment = *segment_;
  for (;;) {
    const store::Found found = store::find_live(segment, store::Name(catalog_entry.name));
    Result<StreamReader> reader = client_.open_stream(catalog_entry.name);
    if (!reader) return reader;
    if (found.id == store::kNil) continue;
    const store::Times times = store::times_of(segment, found.id);
    const store::Id group = store::group_of(segment, found.id);
    const bool lasts = store::is_lasting(segment.entries[found.id]) &&
                       segment.reaches(segment::Table::kGroups, group) &&
                       segment.groups[group].lease_ends == 0;
    // If it is unchanged since before the reader was opened, all of this is of the reader's block.
    const std::optional<BlockInfo> info = store::describe(segment, found);
    if (!info) continue;
    if (!lasts) return Status(Code::kNotFound, "it is not to last");
    catalog_entry.group = *groups_.insert(info->group).first;
    catalog_entry.level = info->level;
    catalog_entry.type = info->type;
    catalog_entry.size = info->size;
    catalog_entry.sealed_at = times.sealed_at;
    catalog_entry.expires_at = times.expires_at;
    return reader;
  }
}

}  // namespace spillway::tools
