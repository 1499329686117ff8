#include "shm/report/deleted_stores.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <optional>

#include "shm/os/descriptor.hpp"
#include "shm/report/processes.hpp"
#include "shm/segment/layout/layout.hpp"
#include "shm/segment/memory/store_name.hpp"

namespace spillway::report {
namespace {

namespace fs = std::filesystem;

// Without what goes while it is listed.
std::vector<fs::path> entries_of(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code failed;
  for (fs::directory_iterator entry(directory, failed), end; !failed && entry != end;
       entry.increment(failed)) {
    entries.push_back(entry->path());
  }
  return entries;
}

std::string program_of(const fs::path& process) {
  std::string name;
  std::getline(std::ifstream(process / "comm"), name);
  return name;
}

// `link` is in /proc/PID/fd.
std::optional<segment::StoreName> deleted_store_behind(const fs::path& link) {
  constexpr std::string_view kPrefix = "spillway.";
  constexpr std::string_view kMark = " (deleted)";
  std::error_code failed;
  std::string text = fs::read_symlink(link, failed).filename();
  const std::size_t dot = text.find('.', kPrefix.size());
  if (!text.starts_with(kPrefix) || !text.ends_with(kMark) || dot == std::string::npos)
    return std::nullopt;
  text[dot] = '/';
  text.resize(text.size() - kMark.size());
  const auto name = segment::StoreName::parse(text.substr(kPrefix.size()));
  return name ? std::optional(*name) : std::nullopt;
}

// Workers have the file open too.
std::optional<DeletedStore> if_served_by(std::int64_t pid, const fs::path& link) {
  const std::optional<segment::StoreName> name = deleted_store_behind(link);
  struct stat status{};
  struct stat ours{};
  if (!name || ::stat(link.c_str(), &status) != 0 || ::stat(segment::kShmDirectory, &ours) != 0 ||
      !S_ISREG(status.st_mode) || status.st_dev != ours.st_dev) {
    return std::nullopt;
  }
  const os::Descriptor file(::open(link.c_str(), O_RDONLY | O_CLOEXEC));
  const auto read_at = [&](auto& record, std::uint64_t offset) {
    return ::pread(file.get(), &record, sizeof(record), static_cast<off_t>(offset)) ==
           sizeof(record);
  };
  const auto header = std::make_unique<segment::Header>();
  if (!read_at(*header, 0)) return std::nullopt;
  const auto shape = segment::parse_header(std::as_bytes(std::span(header.get(), 1)),
                                           static_cast<std::uint64_t>(status.st_size), "");
  segment::Slot coordinator{};
  if (!shape || !read_at(coordinator, segment::Layout(*shape).slots.offset) ||
      Processes().local_pid(coordinator) != pid) {
    return std::nullopt;
  }
  const std::vector<std::string> directories = header->preamble.spill_directories();
  const bool persistent = shape->persistent != 0 && !directories.empty();
  return DeletedStore{name->text(), persistent ? directories.front() : "", pid};
}

}  // namespace

std::string DeletedStore::explanation() const {
  return fmt::format(
      "the file of store {0} in {1} was deleted, as logind does at logout. Its coordinator, pid "
      "{2}, serves the workers that are attached, and after the last it {3}; `kill {2}` has it do "
      "so now",
      store, segment::kShmDirectory, coordinator_pid,
      directory.empty() ? "removes the store" : "saves the store and gives up " + directory);
}

std::vector<DeletedStore> find_deleted_stores() {
  std::vector<DeletedStore> found;
  const std::string this_program = program_of("/proc/self");
  for (const fs::path& process : entries_of("/proc")) {
    const std::int64_t pid = std::strtoll(process.filename().c_str(), nullptr, 10);
    if (pid == 0 || program_of(process) != this_program) continue;
    for (const fs::path& link : entries_of(process / "fd")) {
      if (std::optional<DeletedStore> store = if_served_by(pid, link)) {
        found.push_back(*std::move(store));
        break;
      }
    }
  }
  return found;
}

}  // namespace spillway::report
