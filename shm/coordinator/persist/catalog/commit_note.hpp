#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace spillway::iouring {

// Says how far the catalog beside it had got, which a copy that is cut short or old cannot tell.
struct CommitNote {
  static constexpr const char* kFileName = "committed";

  std::uint64_t last_section = 0;  // Of those that were durable.
  std::string store_id;            // May be empty.
};

// Nothing if it is missing or damaged.
std::optional<CommitNote> read_commit_note(int directory);
// It may fail, and only a new file is synced, as an earlier note is true too.
void write_commit_note(int directory, const CommitNote& note, const std::function<int(int)>& sync);

}  // namespace spillway::iouring
