#include "iouring/read/file_socket.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "shm/os/system_error.hpp"

namespace spillway::iouring {
namespace {

constexpr std::size_t kLongestAnswer = 8192;

sockaddr_un address_of(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

// Some bytes, and at most one descriptor.
struct Datagram {
  std::string bytes;
  os::Descriptor attached;
};

struct alignas(cmsghdr) Envelope {
  std::array<char, CMSG_SPACE(sizeof(int))> control{};
  iovec data{};
  msghdr header{};

  explicit Envelope(std::string& bytes) : data{bytes.data(), bytes.size()} {
    header.msg_iov = &data;
    header.msg_iovlen = 1;
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
};

bool send_datagram(int socket, Datagram datagram, sockaddr_un* to = nullptr) {
  Envelope envelope(datagram.bytes);
  envelope.header.msg_name = to;
  envelope.header.msg_namelen = to == nullptr ? 0 : sizeof *to;
  if (const int fd = datagram.attached.get(); fd >= 0) {
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_len = CMSG_LEN(sizeof fd);
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  } else {
    envelope.header.msg_controllen = 0;
  }
  return ::sendmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0;
}

std::optional<Datagram> receive_datagram(int socket) {
  Datagram datagram{std::string(kLongestAnswer, '\0'), {}};
  Envelope envelope(datagram.bytes);
  envelope.header.msg_controllen = CMSG_LEN(sizeof(int));  // The kernel closes any others.
  const ssize_t size = ::recvmsg(socket, &envelope.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) return std::nullopt;
  datagram.bytes.resize(static_cast<std::size_t>(size));
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
      rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    datagram.attached = os::Descriptor(fd);
  }
  return datagram;
}

}  // namespace

Result<os::Descriptor> listen_for_readers(const std::string& path, int like) {
  os::Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const sockaddr_un address = address_of(path);
  struct stat segment{};
  ::unlink(path.c_str());  // A dead coordinator's.
  // The file takes the socket's mode, so nobody can use it before it has its group.
  if (!socket || ::fstat(like, &segment) != 0 || ::fchmod(socket.get(), 0) != 0 ||
      ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      ((segment.st_mode & S_IRWXG) != 0 && ::lchown(path.c_str(), -1, segment.st_gid) != 0) ||
      ::chmod(path.c_str(), segment.st_mode & ACCESSPERMS) != 0) {
    return os::io_error(errno, "cannot make the socket " + path);
  }
  return socket;
}

// An answer is a code, and then the file's path or the failure's message.
void answer_readers(int socket, const std::function<Result<SpillFile>(std::uint32_t)>& open) {
  while (const std::optional<Datagram> question = receive_datagram(socket)) {
    std::uint32_t id = 0;
    if (!question->attached || question->bytes.size() != sizeof id) continue;
    std::memcpy(&id, question->bytes.data(), sizeof id);
    Result<SpillFile> file = open(id);
    send_datagram(question->attached.get(),
                  {static_cast<char>(file.code()) + (file ? file->path : file.message()),
                   file ? std::move(file->fd) : os::Descriptor()});
  }
}

std::optional<Result<SpillFile>> ask_for_file(const std::string& path, uid_t owner,
                                              std::uint32_t file, bool direct,
                                              std::chrono::milliseconds wait_limit) {
  const os::Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  std::array<int, 2> ends{};
  if (!socket || ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return os::io_error(errno, "cannot ask for a spill file");
  const os::Descriptor ours(ends[0]);
  Datagram question{std::string(reinterpret_cast<const char*>(&file), sizeof file),
                    os::Descriptor(ends[1])};
  struct stat found{};
  sockaddr_un address = address_of(path);
  const bool asked = ::lstat(path.c_str(), &found) == 0 && found.st_uid == owner &&
                     send_datagram(socket.get(), std::move(question), &address);
  pollfd answered{ours.get(), POLLIN, 0};
  if (!asked || ::poll(&answered, 1, static_cast<int>(wait_limit.count())) <= 0)
    return std::nullopt;
  std::optional<Datagram> answer = receive_datagram(ours.get());
  if (!answer || answer->bytes.empty()) return std::nullopt;
  std::string text = answer->bytes.substr(1);
  const auto code = static_cast<Code>(answer->bytes[0]);
  if (code != Code::kOk) return Status(code, std::move(text));
  if (!answer->attached) return os::io_error(EMFILE, "cannot receive spill file " + text);
  return prepare_for_reading(std::move(answer->attached), std::move(text), direct);
}

}  // namespace spillway::iouring
