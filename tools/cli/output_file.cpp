#include "tools/cli/output_file.hpp"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <filesystem>
#include <map>
#include <random>
#include <sstream>

#include "shm/os/system_error.hpp"
#include "spillway/units.hpp"
#include "tools/terminal/output.hpp"

namespace spillway::tools {
namespace {

// Signals that come meanwhile take effect when this goes.
class SignalsHeld {
 public:
  SignalsHeld() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  SignalsHeld(const SignalsHeld&) = delete;
  SignalsHeld& operator=(const SignalsHeld&) = delete;
  ~SignalsHeld() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

std::atomic<const char*> named_draft = nullptr;

void remove_draft_and_die(int number) {
  if (const char* name = named_draft) unlink(name);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

std::string directory_of(const std::filesystem::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

constexpr const char* kDraftPrefix = ".spillway-";

std::string draft_name_in(const std::string& directory) {
  std::random_device random;
  return directory + "/" + kDraftPrefix + std::to_string(random()) + std::to_string(random());
}

// Those that SIGKILL left. A live one is locked, and recent too, for volumes that have no locks.
void remove_dead_drafts(const std::string& directory) {
  constexpr std::time_t kHour = 3600;
  int left = 4096;  // Writing one file must not cost a listing of a huge directory.
  const std::string prefix = std::filesystem::path(directory) / kDraftPrefix;
  std::error_code failed;
  for (std::filesystem::directory_iterator entry(directory, failed), end;
       !failed && entry != end && left-- > 0; entry.increment(failed)) {
    const std::string& path = entry->path().native();
    struct stat facts{};
    if (!path.starts_with(prefix) || path.size() == prefix.size() ||
        path.find_first_not_of("0123456789", prefix.size()) != std::string::npos ||
        lstat(path.c_str(), &facts) != 0 || !S_ISREG(facts.st_mode) || facts.st_uid != geteuid() ||
        facts.st_mtime > std::time(nullptr) - kHour) {
      continue;
    }
    const os::Descriptor draft(::open(path.c_str(), O_RDWR | O_NOFOLLOW | O_CLOEXEC));
    if (draft && flock(draft.get(), LOCK_EX | LOCK_NB) == 0) unlink(path.c_str());
  }
}

std::string link_to(const os::Descriptor& fd) {
  return "/proc/self/fd/" + std::to_string(fd.get());
}

bool is_standard_output(const struct stat& file) {
  struct stat output{};
  return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file.st_dev &&
         output.st_ino == file.st_ino;
}

// Access lists and security labels are among them.
std::map<std::string, std::string> extended_attributes(int fd) {
  std::string names(XATTR_LIST_MAX, '\0');
  names.resize(std::max<ssize_t>(0, flistxattr(fd, names.data(), names.size())));
  std::map<std::string, std::string> attributes;
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, '\0');) {
    std::string& value = attributes[name];
    value.resize(XATTR_SIZE_MAX);
    value.resize(std::max<ssize_t>(0, fgetxattr(fd, name.c_str(), value.data(), value.size())));
  }
  return attributes;
}

// Gives the draft the file's owner and mode. False if it cannot pass for the file even so.
bool take_identity(int draft, int file) {
  struct stat facts{};
  return fstat(file, &facts) == 0 && facts.st_nlink == 1 &&
         fchown(draft, facts.st_uid, facts.st_gid) == 0 &&
         fchmod(draft, facts.st_mode & ACCESSPERMS) == 0 &&
         extended_attributes(draft) == extended_attributes(file);
}

}  // namespace

OutputFile::~OutputFile() {
  if (!draft_name_.empty()) unlink(draft_name_.c_str());
  named_draft = nullptr;
}

Status OutputFile::open() {
  struct stat facts{};
  const bool is_link = lstat(path_.c_str(), &facts) == 0 && S_ISLNK(facts.st_mode);
  const bool exists = stat(path_.c_str(), &facts) == 0;
  shown_ = path_ == "-" ? "standard output" : path_;
  // /dev/stdout is such a link. Opening it anew would lose the position, and O_APPEND.
  if (path_ == "-" || (exists && is_link && is_standard_output(facts))) {
    sink_ = os::Descriptor(dup(STDOUT_FILENO));
    return sink_ ? Status() : failure();
  }
  if (!exists) return errno == ENOENT ? open_draft(is_link) : failure();

  // Opened even if it is to be replaced, so that a file which we may not write stays as it is.
  // O_CREAT makes the kernel refuse one that someone else has planted in a directory like /tmp.
  existing_ = os::Descriptor(::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  if (!existing_ || fstat(existing_.get(), &facts) != 0) return failure();
  if (S_ISREG(facts.st_mode)) return open_draft(is_link);
  sink_ = std::move(existing_);
  return {};
}

Status OutputFile::open_draft(bool is_link) {
  // Only the kernel follows a link to write, since it knows which links are safe to follow.
  way_ = is_link ? Way::kOverwrite : Way::kRename;
  std::error_code absent;
  const std::filesystem::path real = std::filesystem::canonical(path_, absent);
  const bool is_new = !existing_ && !is_link;
  if (create_draft(directory_of(is_link && !absent ? real.string() : path_), !is_new)) return {};
  if (is_new) return failure();

  way_ = Way::kOverwrite;
  const char* variable = std::getenv("TMPDIR");
  const std::string elsewhere = variable != nullptr && *variable != '\0' ? variable : "/var/tmp";
  shown_ = "a draft of " + path_ + " in " + elsewhere;
  if (create_draft(elsewhere, true)) return {};
  return os::system_error(Code::kIo, errno, "cannot create " + shown_,
                          "set TMPDIR to a directory that you may write to");
}

bool OutputFile::create_draft(const std::string& directory, bool is_private) {
  const mode_t mode = is_private ? 0600 : 0666;
  // With no name, not even SIGKILL leaves it behind. Naming it later takes /proc.
  sink_ = os::Descriptor(::open(directory.c_str(), O_RDWR | O_TMPFILE | O_CLOEXEC, mode));
  if (sink_ && access(link_to(sink_).c_str(), F_OK) == 0) return true;

  remove_dead_drafts(directory);
  const SignalsHeld held;
  std::string name = draft_name_in(directory);
  sink_ = os::Descriptor(::open(name.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!sink_) return false;
  flock(sink_.get(), LOCK_EX | LOCK_NB);
  keep_draft_name(std::move(name));
  return true;
}

void OutputFile::keep_draft_name(std::string name) {
  draft_name_ = std::move(name);
  named_draft = draft_name_.c_str();
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ}) {
    if (std::signal(number, remove_draft_and_die) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

Status OutputFile::write(std::string_view bytes) const {
  return write_all(sink_.get(), bytes, shown_);
}

Status OutputFile::commit() {
  if (way_ == Way::kStream) return {};
  if (way_ == Way::kRename && (!existing_ || take_identity(sink_.get(), existing_.get()))) {
    // A network file system may report a full disk only now, and that must not cost the old bytes.
    if ((existing_ || !draft_name_.empty()) && fdatasync(sink_.get()) != 0) return failure();
    if (rename_draft()) return {};
    // A file that is a mount point, as in a container, can be written but not replaced.
    if (!existing_) return failure();
  }
  return overwrite();
}

bool OutputFile::rename_draft() {
  const SignalsHeld held;
  if (draft_name_.empty()) {
    std::string name = draft_name_in(directory_of(path_));
    if (linkat(AT_FDCWD, link_to(sink_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      return false;
    }
    keep_draft_name(std::move(name));
  }
  if (rename(draft_name_.c_str(), path_.c_str()) != 0) return false;
  named_draft = nullptr;
  draft_name_.clear();
  return true;
}

Status OutputFile::overwrite() {
  const SignalsHeld held;
  shown_ = path_;
  const bool is_new = !existing_;
  if (is_new) {
    existing_ = os::Descriptor(::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
  }
  if (!existing_) return failure();
  const off_t size = lseek(sink_.get(), 0, SEEK_END);
  // Room first, where the file system can promise it, so that a full disk changes no byte.
  if (size > 0 && fallocate(existing_.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 &&
      (errno == ENOSPC || errno == EDQUOT || errno == EFBIG)) {
    Status full = failure();
    std::error_code ignored;
    if (is_new) std::filesystem::remove(std::filesystem::canonical(path_, ignored), ignored);
    return full;
  }
  for (off_t copied = 0; copied < size;) {
    const ssize_t count = sendfile(existing_.get(), sink_.get(), &copied, kGiB);
    if (count == 0) errno = EIO;
    if (count <= 0) return failure();
  }
  return ftruncate(existing_.get(), size) == 0 ? Status() : failure();
}

Status OutputFile::failure() const {
  const int error = errno;
  return os::io_error(error, "cannot write to " + shown_);
}

}  // namespace spillway::tools
