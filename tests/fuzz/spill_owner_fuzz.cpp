// Whatever its `owner` file says, a spill directory counts as abandoned only if it is from here.

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "shm/coordinator/disk/spill_owner.hpp"

namespace {

using spillway::coordinator::SpillOwner;

class Directory {
 public:
  Directory() {
    if (::mkdtemp(path_.data()) == nullptr) std::abort();
    if (spillway::coordinator::record_owner(path_, {::geteuid(), "never-served"}) != 0)
      std::abort();
    std::getline(std::ifstream(path_ + "/owner"), true_record);
  }
  Directory(const Directory&) = delete;
  Directory& operator=(const Directory&) = delete;
  ~Directory() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  SpillOwner owner_by(const std::string& record) const {
    std::ofstream(path_ + "/owner", std::ios::binary) << record;
    return spillway::coordinator::find_owner(path_);
  }

  std::string true_record;

 private:
  std::string path_ = "/dev/shm/spill-owner-fuzz.XXXXXX";
};

bool names_our(const std::string& record, const char* id_file) {
  std::string id;
  return std::ifstream(id_file) >> id && record.find(id) != std::string::npos;
}

}  // namespace

// A fuzzer never guesses this machine's ids, so the input also ends a part of a true record.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const Directory directory;
  if (size == 0) return 0;
  const std::string record =
      directory.true_record.substr(0, data[0]) + std::string(data + 1, data + size);
  if (directory.owner_by(record).fate == SpillOwner::Fate::kGone &&
      !names_our(record, "/proc/sys/kernel/random/boot_id") &&
      !names_our(record, "/etc/machine-id")) {
    std::abort();
  }
  return 0;
}
