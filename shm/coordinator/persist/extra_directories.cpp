#include "shm/coordinator/persist/extra_directories.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "iouring/files/directories.hpp"
#include "shm/coordinator/disk/spill_directories.hpp"
#include "shm/coordinator/persist/data_directory.hpp"
#include "shm/os/system_error.hpp"
#include "shm/store/directory/name.hpp"

namespace spillway::coordinator {
namespace {

constexpr const char* kBackLinkFile = "/home";

std::string data_directory_of(const std::string& extra) {
  std::string data_directory;
  std::getline(std::ifstream(extra + kBackLinkFile), data_directory, '\0');
  return data_directory;
}

bool path_exists(const std::filesystem::path& path) {
  std::error_code absent;
  return std::filesystem::exists(path, absent);
}

bool sync_path(const std::string& path, const iouring::Catalog::Sync& sync) {
  const os::Descriptor opened(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  return opened && sync(opened.get()) == 0;
}

bool is_listed_by(const std::string& data_directory, const std::string& extra) {
  const os::Descriptor directory(
      ::open(data_directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory) return errno != ENOENT && errno != ENOTDIR;
  const auto contents = iouring::Catalog(directory.get(), data_directory, {}).read();
  if (!contents) return true;
  const std::optional<iouring::Manifest>& manifest = (*contents)->replay.manifest;
  return manifest && std::ranges::count(manifest->other_directories, extra) != 0;
}

Status cannot_keep_in(const std::string& path) {
  const int error = errno;
  return os::system_error(error, "cannot keep a store in " + store::quote_name(path),
                          "give a directory that you may write to");
}

}  // namespace

Status require_extra_directory(const std::string& data_directory, const std::string& extra) {
  if (path_exists(extra + kBackLinkFile)) return {};
  return {Code::kIo, fmt::format("the store in {} has part of its blocks in {}, which is missing; "
                                 "mount that, or give its new parent with --spill-dir",
                                 store::quote_name(data_directory), store::quote_name(extra))};
}

Result<std::vector<std::string>> locate_extra_directories(const std::string& data_directory,
                                                          const std::vector<std::string>& recorded,
                                                          const std::vector<std::string>& parents) {
  std::vector<std::filesystem::path> given(parents.size());
  std::ranges::transform(parents, given.begin(), resolved_path);
  std::vector<std::string> extras;
  for (const std::filesystem::path was : recorded) {
    std::filesystem::path extra = was;
    for (const std::filesystem::path& parent : given) {
      if (path_exists(parent / was.filename())) extra = parent / was.filename();
    }
    if (Status present = require_extra_directory(data_directory, extra); !present) return present;
    const std::string owner = data_directory_of(extra);
    std::error_code absent;  // A second mount of the directory is no copy of it.
    if (owner != data_directory && !std::filesystem::equivalent(owner, data_directory, absent) &&
        is_listed_by(owner, extra)) {
      return Status(
          Code::kAlreadyExists,
          fmt::format("{} is a copy of {}, and {} still belongs to that; copy it too, and "
                      "give the copy's parent with --spill-dir",
                      store::quote_name(data_directory), store::quote_name(owner),
                      store::quote_name(extra.string())));
    }
    extras.push_back(extra);
  }
  for (const std::filesystem::path& parent : given) {
    const auto is_in_it = [&](const std::filesystem::path& extra) {
      return extra.parent_path() == parent;
    };
    if (parent != data_directory && std::ranges::none_of(extras, is_in_it))
      extras.push_back(parent / ("spillway-" + new_store_id()));
  }
  return extras;
}

Status make_lasting_directory(const std::string& path, const iouring::Catalog::Sync& sync) {
  std::filesystem::path reached;
  for (const std::filesystem::path& part : std::filesystem::path(path)) {
    reached /= part;
    if (path_exists(reached)) continue;
    const bool last = reached == path;
    if ((::mkdir(reached.c_str(), last ? 0700 : 0777) != 0 && errno != EEXIST) ||
        (last && ::chmod(path.c_str(), 0700) != 0) || !sync_path(reached.parent_path(), sync)) {
      return cannot_keep_in(path);
    }
  }
  return {};
}

Status claim_extra_directory(const std::string& data_directory, const std::string& extra,
                             const iouring::Catalog::Sync& sync) {
  if (data_directory_of(extra) == data_directory) return {};
  if (Status made = make_lasting_directory(extra, sync); !made) return made;
  // Not in place, as a hard-linked copy of the directory shares the file.
  const std::string draft = extra + kBackLinkFile + ".new";
  ::unlink(draft.c_str());
  if ((std::ofstream(draft) << data_directory << std::flush).good() && sync_path(draft, sync) &&
      ::rename(draft.c_str(), (extra + kBackLinkFile).c_str()) == 0 && sync_path(extra, sync)) {
    return {};
  }
  return cannot_keep_in(extra);
}

Status remove_spill_files(const std::string& directory) {
  Result<iouring::Directories> files = iouring::Directories::open({directory}, 1, std::nullopt);
  if (!files) return files.status();
  for (const iouring::Directories::Found& found : files->scan()) {
    if (Status removed = files->remove_file(found.file); !removed) return removed;
  }
  files->resize_reserve(0);
  std::error_code error;
  for (std::filesystem::directory_iterator child(directory, error), end; !error && child != end;
       child.increment(error)) {
    const std::string name = child->path().filename();
    if (name.find_first_not_of("0123456789abcdef") == std::string::npos)
      ::rmdir(child->path().c_str());
  }
  ::unlink((directory + "/fence").c_str());
  return {};
}

Status remove_extra_directory(const std::string& data_directory, const std::string& extra) {
  if (data_directory_of(extra) != data_directory) return {};
  if (Status removed = remove_spill_files(extra); !removed) return removed;
  ::unlink((extra + kBackLinkFile).c_str());
  ::rmdir(extra.c_str());
  return {};
}

}  // namespace spillway::coordinator
