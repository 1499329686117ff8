#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "shm/os/descriptor.hpp"
#include "spillway/status.hpp"

namespace spillway::tools {

// A FILE argument to write to. A regular file, present or not, is untouched until commit(), however
// the process ends. A device, a FIFO and standard output have nothing to keep, and get the bytes as
// they come. Failures are kIo or kNoSpace. One at a time, in a process with one thread.
class OutputFile {
 public:
  // "-" is standard output.
  explicit OutputFile(std::string path) : path_(std::move(path)) {}
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  Status open();
  Status write(std::string_view bytes) const;
  Status commit();

 private:
  enum class Way : std::uint8_t {
    kStream,
    kRename,     // The draft takes the file's place in one step.
    kOverwrite,  // The draft is copied in, where a new inode would not be the same file to others.
  };

  Status open_draft(bool is_link);
  // These two leave the reason for a failure in errno.
  bool create_draft(const std::string& directory, bool is_private);
  bool rename_draft();
  Status overwrite();
  void keep_draft_name(std::string name);
  Status failure() const;

  std::string path_;
  std::string shown_;  // What write() writes to, for messages.
  Way way_ = Way::kStream;
  os::Descriptor existing_;
  os::Descriptor sink_;     // The stream or the draft.
  std::string draft_name_;  // Empty while the draft has none.
};

}  // namespace spillway::tools
