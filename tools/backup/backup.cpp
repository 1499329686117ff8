#include "tools/backup/backup.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <unordered_map>

#include "iouring/verify.hpp"
#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/store/expiry/times.hpp"
#include "tools/backup/destination.hpp"
#include "tools/backup/live_store.hpp"
#include "tools/backup/record_writer.hpp"

namespace spillway::tools {
namespace {

using iouring::CatalogEntry;

constexpr std::uint64_t kWorkPerBlock = kKiB;  // Beside its bytes.
constexpr std::uint64_t kWorkBetweenReports = kMiB;
constexpr std::uint64_t kReadAhead = 4 * kMiB;

struct Source {
  std::vector<std::string> directories;
  std::uint32_t sub_directories = 0;
  std::vector<CatalogEntry> catalog_entries;
  LiveStore* live = nullptr;  // Null if it is not running.
};

// A compressed block's catalog entry does not say how much it takes.
std::uint64_t space_taken_by(const Source& source) {
  std::unordered_map<std::uint32_t, std::uint64_t> allocated;
  if (auto files = iouring::Directories::open(source.directories, source.sub_directories, {})) {
    for (const iouring::Directories::Found& found : files->scan())
      allocated[found.file] = found.allocated;
  }
  std::uint64_t bytes = 0;
  for (const CatalogEntry& catalog_entry : source.catalog_entries) {
    bytes += iouring::has_own_file(catalog_entry.copy)
                 ? std::min(catalog_entry.size, allocated[catalog_entry.copy.file])
                 : catalog_entry.copy.length;
  }
  return bytes;
}

// Copies the listed records in the order of their files. Nothing keeps a running store from
// deleting one meanwhile, and the store is then asked for what has that name now.
class BlockCopier {
 public:
  BlockCopier(Source& source, RecordWriter& writer, const BackupOptions& options)
      : source_(source),
        writer_(writer),
        options_(options),
        // Past the page cache, which is the workers'.
        verifier_(source.directories, source.sub_directories,
                  iouring::CopyVerifier::Source::kDevice) {}

  // Leaves in the source's catalog entries those of the copy.
  Result<BackupReport> run() {
    std::vector<CatalogEntry*> ordered;
    ordered.reserve(source_.catalog_entries.size());
    for (CatalogEntry& catalog_entry : source_.catalog_entries) {
      ordered.push_back(&catalog_entry);
      work_ += kWorkPerBlock + catalog_entry.size;
    }
    std::ranges::sort(ordered, {}, [](const CatalogEntry* catalog_entry) {
      return std::pair(catalog_entry->copy.file, catalog_entry->copy.offset);
    });
    for (std::span rest(ordered); !rest.empty();) {
      const std::size_t count = count_neighbours(rest);
      const iouring::Location last = rest[count - 1]->copy;
      for (CatalogEntry* catalog_entry : rest.first(count)) {
        if (Status copied = copy(*catalog_entry, count > 1 ? last.offset + last.length : 0);
            !copied)
          return copied;
      }
      rest = rest.subspan(count);
    }
    std::erase_if(source_.catalog_entries,
                  [](const CatalogEntry& catalog_entry) { return catalog_entry.copy.file == 0; });
    return report_;
  }

 private:
  // Those that one read takes in.
  static std::size_t count_neighbours(std::span<CatalogEntry*> ordered) {
    const iouring::Location first = ordered.front()->copy;
    const auto end =
        std::find_if(ordered.begin() + 1, ordered.end(), [&](const CatalogEntry* catalog_entry) {
          const iouring::Location& copy = catalog_entry->copy;
          return copy.file != first.file || copy.offset + copy.length > first.offset + kReadAhead;
        });
    return static_cast<std::size_t>(end - ordered.begin());
  }

  // A block that is left out gets no location.
  Status copy(CatalogEntry& catalog_entry, std::uint64_t wanted_until) {
    Status read = copy_listed(catalog_entry, wanted_until);
    if (LiveStore* live = source_.live; live != nullptr && fatal_.ok()) {
      const bool outdated = read ? live->has_restarted() : !live->depends_on(catalog_entry);
      if (outdated) read = copy_current(catalog_entry);
    }
    if (!fatal_) return fatal_;
    if (read) {
      catalog_entry.copy = writer_.end_block();
      ++report_.blocks;
      report_.bytes += catalog_entry.size;
    } else if (read.code() == Code::kNotFound) {
      catalog_entry.copy = {};
    } else if (read.code() == Code::kCorrupt || read.code() == Code::kIo) {
      catalog_entry.copy = {};
      ++report_.damaged;
      if (options_.on_damage) options_.on_damage(catalog_entry.name, read);
    } else {
      return read;
    }
    return note_work(kWorkPerBlock);
  }

  Status copy_listed(const CatalogEntry& catalog_entry, std::uint64_t wanted_until) {
    const bool own_file = iouring::has_own_file(catalog_entry.copy);
    if (fatal_ = writer_.begin_block(catalog_entry, own_file); !fatal_) return fatal_;
    return verifier_.copy(catalog_entry.copy, catalog_entry.name, catalog_entry.size, wanted_until,
                          [this](const iouring::FramePlace& place, auto record) {
                            return write(place.raw_size, record, {});
                          });
  }

  Status copy_current(CatalogEntry& catalog_entry) {
    Result<StreamReader> reader = source_.live->open_current(catalog_entry);
    if (!reader) return reader.status();
    if (fatal_ = writer_.begin_block(catalog_entry, true); !fatal_) return fatal_;
    frame_.resize(iouring::kFrameSize);
    for (std::uint64_t index = 0; index < iouring::frame_count(catalog_entry.size); ++index) {
      const Result<std::size_t> count = reader->read(frame_);
      if (!count) return count.status();
      const iouring::RecordCodec::Encoded record = codec_.encode(
          catalog_entry.name, index, std::span(frame_).first(*count), source_.live->compresses());
      if (Status written = write(*count, record.header, record.payload); !written) return written;
    }
    return {};
  }

  Status write(std::uint64_t raw_size, std::span<const std::byte> start,
               std::span<const std::byte> rest) {
    fatal_ = writer_.add_record(start, rest);
    if (fatal_.ok()) fatal_ = note_work(raw_size);
    return fatal_;
  }

  Status note_work(std::uint64_t amount) {
    work_done_ += amount;
    if (work_done_ < next_report_) return {};
    next_report_ = work_done_ + kWorkBetweenReports;
    if (options_.on_copy_progress) {
      options_.on_copy_progress(static_cast<double>(work_done_) /
                                static_cast<double>(std::max(work_, work_done_) + 1));
    }
    const bool interrupted = options_.attach.interrupted && options_.attach.interrupted();
    return interrupted ? Status(Code::kInterrupted, "the backup was interrupted") : Status();
  }

  Source& source_;
  RecordWriter& writer_;
  const BackupOptions& options_;
  iouring::CopyVerifier verifier_;
  iouring::RecordCodec codec_;
  std::vector<std::byte> frame_;
  Status fatal_;  // A failure that is not the source's.
  BackupReport report_;
  std::uint64_t work_ = 0;
  std::uint64_t work_done_ = 0;
  std::uint64_t next_report_ = 0;
};

Result<BackupReport> copy_store(Source source, Destination& destination,
                                const BackupOptions& options) {
  std::erase_if(source.catalog_entries,
                [now = store::unix_milliseconds()](const CatalogEntry& catalog_entry) {
                  return catalog_entry.expires_at != 0 && catalog_entry.expires_at <= now;
                });
  const std::uint64_t bytes = space_taken_by(source);
  if (Status room = destination.require_room(bytes); !room) return room;
  auto files = iouring::Directories::open({destination.path()}, source.sub_directories,
                                          destination.shared_with());
  if (!files) return files.status();
  RecordWriter writer(std::move(*files), bytes, options.sync);
  Result<BackupReport> report = BlockCopier(source, writer, options).run();
  if (!report) return report;
  if (report->damaged != 0 && !options.skip_damaged) {
    return Status(Code::kCorrupt,
                  fmt::format("no backup was made, as blocks are damaged ({}); put those again or "
                              "remove them, or copy the rest with --skip-damaged",
                              report->damaged));
  }
  Status finished = writer.finish();
  if (finished) finished = destination.finish(source.catalog_entries, source.sub_directories);
  return finished ? report : finished;
}

Result<BackupReport> back_up_running(const BackupOptions& options) {
  Result<LiveStore> live = LiveStore::attach(options.attach);
  if (!live) return live.status();
  Destination destination(options.destination, options.sync);
  if (Status claimed = destination.claim(live->directories()); !claimed) return claimed;
  const auto catalog = live->flush_and_read_catalog(options.on_flush_progress);
  if (!catalog) return catalog.status();
  return copy_store(
      {live->directories(), live->sub_directories(), (*catalog)->catalog_entries(), &*live},
      destination, options);
}

Result<BackupReport> back_up_stopped(const BackupOptions& options) {
  const auto opened = coordinator::DataDirectory::open_read_only(
      coordinator::resolved_path(options.persist), options.spill_directories);
  if (opened.code() == Code::kAlreadyExists)
    return Status(opened.code(), opened.message() + ". A running store is backed up by its name");
  if (!opened) return opened.status();
  const coordinator::DataDirectory& data_directory = **opened;
  Destination destination(options.destination, options.sync);
  if (Status claimed = destination.claim(data_directory.directories()); !claimed) return claimed;
  return copy_store({data_directory.directories(), data_directory.sub_directories(),
                     data_directory.catalog_entries()},
                    destination, options);
}

}  // namespace

Result<BackupReport> back_up(const BackupOptions& options) {
  return options.persist.empty() ? back_up_running(options) : back_up_stopped(options);
}

}  // namespace spillway::tools
