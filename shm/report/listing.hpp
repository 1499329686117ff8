#pragma once

#include <map>
#include <memory>
#include <memory_resource>
#include <optional>
#include <string_view>
#include <tuple>
#include <vector>

#include "spillway/report.hpp"
#include "spillway/status.hpp"

namespace spillway::segment {
class Segment;
}

namespace spillway::report {

struct Selection {
  std::optional<std::string_view> group = {};
  std::string_view prefix = {};
  bool names_only = false;
  bool is_last_use = false;  // Of the store by this process, whose RSS then need not grow with it.
};

// Sealed blocks in the order of their names, at about 22 bytes and the name for each. It has every
// name that was there throughout its making.
class Listing {
 public:
  // Takes no lock. Fails with kNoStore once the store is stopped.
  static Result<Listing> of(const segment::Segment& segment, const Selection& selection);

  Listing(Listing&&) = default;
  Listing& operator=(Listing&&) = default;
  ~Listing() = default;

  std::size_t size() const { return entries_.size(); }
  // These are quickest in rising order.
  std::string_view name(std::size_t index) const;
  // Not with `names_only`. It uses the strings' memory again.
  void describe(std::size_t index, BlockInfo& info) const;

 private:
  // A record has the name's length, the name, and then the numbers of describe() in 7-bit groups.
  struct Entry {
    std::uint64_t key;
    const char* record;
  };
  // What many blocks have in common: group, level, type, in memory, on disk, owned.
  using Kind = std::tuple<std::string, Level, TypeTag, bool, bool, bool>;

  Listing() = default;
  void add(std::string_view name, const BlockInfo* info);
  std::size_t number_of_kind(const BlockInfo& info);
  void sort();

  std::unique_ptr<std::pmr::monotonic_buffer_resource> records_ =
      std::make_unique<std::pmr::monotonic_buffer_resource>();
  std::vector<Entry> entries_;
  std::vector<Kind> kinds_;
  std::map<Kind, std::size_t, std::less<>> kind_numbers_;
};

}  // namespace spillway::report
