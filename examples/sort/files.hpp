#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lines.hpp"

// Failures throw, and name the file.
namespace sorting {

class File {
 public:
  File(const File&) = delete;
  File& operator=(const File&) = delete;

 protected:
  File(std::string path, int flags);
  ~File();
  [[noreturn]] void fail(const std::string& action) const;

  std::string path_;
  int fd_;
};

class InputFile : File {
 public:
  explicit InputFile(std::string path);

  // The first keys of `count` ranges of about equal size, from samples. All workers get the same.
  std::vector<std::string> key_ranges(std::uint32_t count) const;
  // The lines that begin in one of `slices` equal parts of the file.
  void for_each_line(std::uint32_t slice, std::uint32_t slices,
                     const std::function<void(std::string_view)>& visit) const;

 private:
  std::size_t read_at(std::uint64_t position, std::span<char> into) const;

  std::uint64_t size_ = 0;
};

class OutputFile : File {
 public:
  // Leaves the contents alone until resize(). Refuses to be the file at `input_path`.
  OutputFile(std::string path, const std::string& input_path);

  void resize(std::uint64_t size) const;
  Sink sink_at(std::uint64_t position) const;
};

}  // namespace sorting
