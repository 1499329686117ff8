#include <fmt/core.h>
#include <unistd.h>

#include <thread>

#include "shm/coordinator/admin.hpp"
#include "shm/coordinator/store_file.hpp"
#include "shm/segment/deadline.hpp"

namespace spillway::coordinator {
namespace {

// Through the preamble, since a pid means nothing from another namespace.
Status ask_to_stop(const segment::ShmFile& file) {
  if (file.size() < sizeof(segment::Preamble) || read_preamble(file)->magic != segment::kMagic)
    return {};
  const auto mapping = segment::Mapping::map(file.fd(), 0, sizeof(segment::Preamble),
                                             segment::Mapping::Access::kReadWrite);
  if (!mapping) return mapping.status();
  auto& preamble = *reinterpret_cast<segment::Preamble*>(mapping->data());
  preamble.stop_requested = 1;
  preamble.doorbell.wake_all();
  return {};
}

Status stop_file(const segment::ShmFile& file, const segment::Deadline& deadline) {
  while (file.linked()) {
    const auto lock = file.try_lock(segment::kCoordinatorSlot);
    if (!lock) return lock.code() == Code::kNoStore ? Status() : lock.status();
    if (lock->has_value()) {
      if (::geteuid() == file.name().user || ::geteuid() == 0) return remove_store(file);
      if (!file.linked()) break;
      return {Code::kPermissionDenied,
              fmt::format("store {} has no coordinator, and only its user can remove it",
                          file.name().text())};
    }
    if (Status asked = ask_to_stop(file); !asked) return asked;
    if (deadline.passed()) {
      return deadline.timed_out(
          fmt::format("the coordinator of store {} to stop; continue or kill it, and try again",
                      file.name().text()));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return {};
}

}  // namespace

Status stop_store(std::string_view store, Timeout timeout) {
  const auto name = segment::StoreName::parse(store);
  if (!name) return name.status();
  const auto file = segment::ShmFile::open(*name);
  if (!file) return file.status();

  const segment::Deadline deadline({timeout});
  if (Status stopped = stop_file(*file, deadline); !stopped) return stopped;
  // An upgrade may have put another file in its place meanwhile.
  const auto successor = segment::ShmFile::open(*name);
  const std::string id = read_preamble(*file)->id();
  if (!successor || id.empty() || read_preamble(*successor)->id() != id) return {};
  return stop_file(*successor, deadline);
}

}  // namespace spillway::coordinator
