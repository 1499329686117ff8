#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "iouring/files/directories.hpp"
#include "iouring/format/page.hpp"
#include "iouring/format/record.hpp"
#include "shm/os/descriptor.hpp"

namespace spillway::iouring {

// Reads and verifies whole copies with plain blocking calls, in bounded memory, from any process
// and beside a running store. Given them in file order, it opens and reads each file once.
class CopyVerifier {
 public:
  // The page cache may show what the device lacks. Where direct I/O is refused, it is used anyway.
  enum class Source : std::uint8_t { kPageCache, kDevice };

  CopyVerifier(const std::vector<std::string>& directories, std::uint32_t sub_directories,
               Source source = Source::kPageCache)
      : directories_(Directories::open(directories, sub_directories, std::nullopt)),
        source_(source) {
    if (directories_) directories_->scan();
  }

  // It may read ahead up to `wanted_until`: the end of the last copy to come in this file, all of
  // which are written by now. `on_frame` is told each one's size. Fails as read_frame() does.
  Status verify(const Location& location, std::string_view name, std::uint64_t block_size,
                std::uint64_t wanted_until = 0,
                const std::function<void(std::uint64_t)>& on_frame = {});
  // The same, but it hands on each verified record as it is stored, and fails if `take` does.
  using TakeRecord = std::function<Status(const FramePlace&, std::span<const std::byte> record)>;
  Status copy(const Location& location, std::string_view name, std::uint64_t block_size,
              std::uint64_t wanted_until, const TakeRecord& take);

 private:
  Status open(std::uint32_t file);
  // What the file has of that record.
  Result<std::span<const std::byte>> fetch(const FramePlace& place, std::uint64_t wanted_until);

  Result<Directories> directories_;
  Source source_;
  std::uint32_t file_ = 0;
  std::optional<Result<os::Descriptor>> fd_;
  std::vector<AlignedPage> buffer_;
  std::uint64_t buffer_begin_ = 0;
  std::uint64_t buffer_end_ = 0;
  std::uint64_t unreadable_until_ = 0;  // A read ahead failed, so records are read one by one.
  std::vector<std::byte> frame_;
  RecordCodec codec_;
};

}  // namespace spillway::iouring
