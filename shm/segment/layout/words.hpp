#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>

// Text in atomic words, which a reader without the lock may find stale but never out of bounds.
namespace spillway::segment {

inline std::uint64_t whole_word_at(std::string_view text, std::size_t at) {
  std::uint64_t word = 0;
  std::memcpy(&word, text.data() + at, 8);
  return word;
}

// The bytes of `text` after its last whole word, zero-padded.
inline std::uint64_t last_word(std::string_view text) {
  const std::size_t left = text.size() % 8;
  if (left == 0) return 0;
  if (text.size() > 8) return whole_word_at(text, text.size() - 8) >> (64 - 8 * left);
  std::uint64_t word = 0;
  for (std::size_t i = left; i > 0; --i)
    word = (word << 8U) | static_cast<unsigned char>(text[i - 1]);
  return word;
}
static_assert(std::endian::native == std::endian::little);

// Cuts `text` to fit, and ends it with a NUL if there is room.
inline void store_text(std::span<std::atomic<std::uint64_t>> words, std::string_view text) {
  const std::size_t whole = std::min(words.size(), text.size() / 8);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < whole; ++i)
    words[i].store(whole_word_at(text, i * 8), std::memory_order_relaxed);
  if (whole < words.size()) words[whole].store(last_word(text), std::memory_order_relaxed);
}

// Compares as much of `text` as fits.
inline bool holds_text(std::span<const std::atomic<std::uint64_t>> words, std::string_view text) {
  const std::size_t whole = std::min(words.size(), text.size() / 8);
#pragma GCC unroll 4
  for (std::size_t i = 0; i < whole; ++i) {
    if (words[i].load(std::memory_order_relaxed) != whole_word_at(text, i * 8)) return false;
  }
  return whole == words.size() || text.size() % 8 == 0 ||
         words[whole].load(std::memory_order_relaxed) == last_word(text);
}

inline void append_text(std::span<const std::atomic<std::uint64_t>> words, std::size_t length,
                        std::string& text) {
  length = std::min(length, words.size_bytes());
  for (std::size_t at = 0; at < length; at += 8) {
    const std::uint64_t word = words[at / 8].load(std::memory_order_relaxed);
    text.append(reinterpret_cast<const char*>(&word), std::min<std::size_t>(8, length - at));
  }
}

inline std::string load_text(std::span<const std::atomic<std::uint64_t>> words,
                             std::size_t length) {
  std::string text;
  append_text(words, length, text);
  return text;
}

// Up to the first NUL.
inline std::string load_text(std::span<const std::atomic<std::uint64_t>> words) {
  std::string text = load_text(words, words.size_bytes());
  text.resize(std::min(text.size(), text.find('\0')));
  return text;
}

}  // namespace spillway::segment
