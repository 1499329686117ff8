#include "tests/upgrade/old_store.hpp"

#include <unistd.h>

#include "shm/coordinator/admin/admin.hpp"
#include "shm/coordinator/startup/store_file.hpp"

namespace spillway::testing {
namespace {

void run_or_throw(const Words& command) {
  const CommandResult result = RunningCommand(command).wait();
  if (result.status != 0) throw std::runtime_error(result.err);
}

}  // namespace

LeftByOldRelease::LeftByOldRelease(const std::string& state, int layout) {
  const fs::path parent = fs::canonical(spill.path());
  run_or_throw({"tar", "--no-same-owner", "-C", parent, "-xzf",
                SPILLWAY_OLD_STORES "/layout_" + std::to_string(layout) + "/" + state + ".tar.gz"});
  if (fs::exists(parent / "home")) persist = parent / "home";
  if (!fs::exists(parent / "segment")) return;
  run_or_throw({"cp", "--sparse=always", parent / "segment", segment_path(name)});
  fs::remove(parent / "segment");
  id = segment::read_preamble(file())->id();
  const std::string directory = persist.empty() ? (parent / ("blockmgr-" + id)).string() : persist;
  if (persist.empty()) fs::rename(parent / "spill", directory);
  EXPECT_EQ(::pwrite(file().fd(), directory.data(), directory.size(),
                     offsetof(segment::Preamble, directories_text)),
            static_cast<ssize_t>(directory.size()));
}

LeftByOldRelease::~LeftByOldRelease() { (void)coordinator::stop_store(name, {.erase = true}); }

segment::ShmFile LeftByOldRelease::file() const {
  return segment::ShmFile::open({::geteuid(), name}).value();
}

StoreConfig LeftByOldRelease::config() const {
  if (!persist.empty()) return {.store = name, .persist = persist};
  return {.store = name, .spill_directories = {spill.path()}};
}

CommandResult LeftByOldRelease::run(Words words) const {
  words.insert(words.end(), {"--store", name});
  return run_spillway(words);
}

std::string LeftByOldRelease::fingerprint() const {
  return RunningCommand({"cksum", segment_path(name)}).wait().out +
         std::to_string(file().backed_bytes()) + " " +
         std::to_string(spill_files(spill.path()).size());
}

Words LeftByOldRelease::files_in_shm() const {
  Words found;
  for (const fs::path& path : fs::directory_iterator(segment::kShmDirectory)) {
    if (path.string().starts_with(segment_path(name))) found.push_back(path);
  }
  return found;
}

}  // namespace spillway::testing
