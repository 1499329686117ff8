#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <span>
#include <streambuf>
#include <string_view>
#include <utility>
#include <vector>

#include "spillway/writer.hpp"

namespace spillway {

namespace detail {

// Gathers small writes. What the writer refuses stays in the buffer.
class StreamWriterBuffer final : public std::streambuf {
 public:
  explicit StreamWriterBuffer(StreamWriter writer) : writer_(std::move(writer)), space_(64 * kKiB) {
    empty_buffer();
  }

  StreamWriter& writer() { return writer_; }
  const StreamWriter& writer() const { return writer_; }
  const Status& status() const { return status_; }
  std::string_view pending() const { return {pbase(), pptr()}; }
  std::uint64_t size() const { return writer_.size() + pending().size(); }

  bool drain() {
    if (!pending().empty() && !write(pending())) return false;
    empty_buffer();
    return true;
  }

  // With no buffer, every later write reaches the sealed writer, which refuses it.
  void stop_buffering() {
    space_ = std::vector<char>();
    empty_buffer();
  }

 private:
  void empty_buffer() { setp(space_.data(), space_.data() + space_.size()); }

  bool write(std::string_view text) {
    status_ = writer_.write(text);
    return status_.ok();
  }

  // Takes all of the text or none of it.
  std::streamsize xsputn(const char* text, std::streamsize count) override {
    if (count <= 0) return 0;
    if (count > epptr() - pptr() && !drain()) return 0;
    if (count > epptr() - pptr()) return write({text, text + count}) ? count : 0;
    traits_type::copy(pptr(), text, static_cast<std::size_t>(count));
    pbump(static_cast<int>(count));
    return count;
  }

  int_type overflow(int_type next) override {
    if (next == traits_type::eof()) return drain() ? 0 : next;
    const char letter = traits_type::to_char_type(next);
    return xsputn(&letter, 1) == 1 ? next : traits_type::eof();
  }

  int sync() override { return drain() ? 0 : -1; }

  // Only what tellp() asks.
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode) override {
    return offset == 0 && from == std::ios::cur ? static_cast<off_type>(size()) : -1;
  }

  StreamWriter writer_;
  std::vector<char> space_;
  Status status_;
};

}  // namespace detail

// A std::ostream that writes a block. As with any writer, destroyed unsealed means aborted.
//
// If the store refuses to let the block grow, the stream turns bad and status() says why. Every
// byte that it took until then, size() of them, is in written() followed by pending(). Either take
// them elsewhere, or make room, call clear() and go on from byte size().
class OStream : public std::ostream {
 public:
  explicit OStream(StreamWriter writer) : std::ostream(nullptr), buffer_(std::move(writer)) {
    rdbuf(&buffer_);
  }

  // Of the latest write to the store.
  const Status& status() const { return buffer_.status(); }
  std::uint64_t size() const { return buffer_.size(); }
  // As on StreamWriter.
  std::span<const std::byte> written() const { return buffer_.writer().written(); }
  // The last bytes taken, at most 64 KiB, which the store does not have yet.
  std::span<const std::byte> pending() const { return std::as_bytes(std::span(buffer_.pending())); }

  // These flush first. They fail on a stream that has failed, so no block lacks a part.
  Status seal() { return seal_with(&StreamWriter::seal); }
  Result<View> seal_to_view() { return seal_with(&StreamWriter::seal_to_view); }

 private:
  template <typename Outcome>
  Outcome seal_with(Outcome (StreamWriter::*step)()) {
    if (fail() && status().ok()) {
      return Status(Code::kInvalidArgument,
                    "cannot seal a stream on which an output operation failed; call clear() first "
                    "if the block is complete all the same");
    }
    if (fail() || !buffer_.drain()) return status();
    Outcome outcome = (buffer_.writer().*step)();
    if (outcome.ok()) buffer_.stop_buffering();
    return outcome;
  }

  detail::StreamWriterBuffer buffer_;
};

}  // namespace spillway
