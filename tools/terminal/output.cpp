#include "tools/terminal/output.hpp"

#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "shm/os/system_error.hpp"
#include "shm/report/deleted_stores.hpp"
#include "shm/report/printable.hpp"
#include "shm/segment/memory/store_name.hpp"

namespace spillway::tools {
namespace {

void complain(std::string_view prefix, std::string_view message) {
  (void)write_all(STDERR_FILENO, std::string(prefix) + report::printable(message) + "\n",
                  "standard error");
}

}  // namespace

int exit_status(Code code) {
  switch (code) {
    case Code::kOk:
      return 0;
    case Code::kNotFound:
      return 1;
    case Code::kInvalidArgument:
      return kExitUsage;
    case Code::kNoMemory:
    case Code::kNoSpace:
      return 3;
    case Code::kAlreadyExists:
      return 4;
    case Code::kTimedOut:
      return 5;
    case Code::kNoStore:
      return 6;
    default:
      return 7;
  }
}

int finish(const Status& status) {
  if (!status) complain("spillway: ", status.message());
  return exit_status(status.code());
}

void warn(std::string_view message) { complain("spillway: warning: ", message); }

void warn_if_deleted(std::string_view store) {
  const auto name = segment::StoreName::parse(store);
  if (!name) return;
  for (const report::DeletedStore& deleted : report::find_deleted_stores()) {
    if (deleted.store == name->text()) warn(deleted.explanation());
  }
}

Status write_all(int fd, std::string_view bytes, std::string_view destination) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // Our parent may have left the descriptor non-blocking.
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return os::io_error(errno, "cannot write to " + std::string(destination));
    }
  }
  return {};
}

Status print(std::string_view text) { return write_all(STDOUT_FILENO, text, "standard output"); }

}  // namespace spillway::tools
