#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "spillway/client.hpp"

namespace spillway::testing {

// The changes that writers make to a few names, and so what a store may hold after a power cut. A
// name's changes are numbered, and a number alone says what its change is. Forked processes share
// it, and each name has one writer at a time.
class ChangeLog {
 public:
  static constexpr std::size_t kNames = 48;
  using Numbers = std::array<std::uint64_t, kNames>;

  // A store may have any change of a name from the first of these to the second.
  struct Range {
    Numbers flushed{};
    Numbers begun{};
  };

  ChangeLog();

  // Makes the name's next change, or again one that was cut short.
  Status change(const Client& client, std::size_t name) const;
  Status flush(const Client& client) const;

  // Take the first before a cut, and the second after it.
  Numbers flushed() const;
  Numbers begun() const;
  // Reads every name, and gives the number of its change. Fails if that is not in the range.
  static Result<Numbers> verify(const Client& client, const Range& range);
  void go_on_from(const Numbers& found) const;

 private:
  struct Counts {
    std::atomic<std::uint64_t> begun, done, flushed;
  };
  std::shared_ptr<std::array<Counts, kNames>> counts_;
};

}  // namespace spillway::testing
