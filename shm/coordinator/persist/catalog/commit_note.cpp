#include "shm/coordinator/persist/catalog/commit_note.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>

#include "shm/os/files.hpp"

namespace spillway::iouring {
namespace {

constexpr int kNoteFlags = O_NOFOLLOW | O_CLOEXEC | O_NONBLOCK;
// Each overwrites all of the last, within one sector, and so needs no space and cannot be torn.
constexpr std::size_t kNoteLength = 80;

}  // namespace

std::optional<CommitNote> read_commit_note(int directory) {
  const os::Descriptor file(::openat(directory, CommitNote::kFileName, O_RDONLY | kNoteFlags));
  std::string text(kNoteLength, '\0');
  if (!file || ::pread(file.get(), text.data(), text.size(), 0) < 0) return std::nullopt;
  const std::size_t end = text.find('\n');
  std::istringstream line(text.substr(0, end));
  CommitNote note;
  if (end == std::string::npos || !(line >> note.last_section) || note.last_section > INT64_MAX)
    return std::nullopt;
  line >> note.store_id;
  return note;
}

void write_commit_note(int directory, const CommitNote& note, const std::function<int(int)>& sync) {
  const auto open = [&] {
    return os::Descriptor(
        ::openat(directory, CommitNote::kFileName, O_WRONLY | O_CREAT | kNoteFlags, 0600));
  };
  os::Descriptor file = open();
  if (file && os::has_other_names(file.get()))
    file = ::unlinkat(directory, CommitNote::kFileName, 0) == 0 ? open() : os::Descriptor();
  if (!file) return;
  const bool is_new = ::lseek(file.get(), 0, SEEK_END) < static_cast<off_t>(kNoteLength);
  std::string text = std::to_string(note.last_section) + " " + note.store_id;
  text.resize(kNoteLength, ' ');
  text.back() = '\n';
  if (::pwrite(file.get(), text.data(), text.size(), 0) < 0 || !is_new) return;
  ::fchmod(file.get(), 0600);
  if (sync(file.get()) == 0) sync(directory);
}

}  // namespace spillway::iouring
