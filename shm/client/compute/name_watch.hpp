#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "shm/client/session/session.hpp"
#include "spillway/client.hpp"

namespace spillway::detail {

// Lets one thread wait on behalf of any number of callers that must not block, as on an event loop.
// Thread-safe, but of no use in a forked child.
class NameWatch {
 public:
  using Waiter = std::uint64_t;
  struct Awaited {
    std::string name;
    bool or_unclaimed = false;  // The wait also ends when nobody is writing the block.

    auto operator<=>(const Awaited&) const = default;
  };

  explicit NameWatch(Client client) : client_(std::move(client)) {}

  // Neither waits for the store. If add() is true, some thread must now call next() until that
  // returns nobody.
  [[nodiscard]] bool add(const Awaited& awaited, Waiter waiter);
  void remove(const Awaited& awaited, Waiter waiter);

  // Sleeps until some waits are over, and forgets those. A failure of the store ends them all.
  std::vector<Waiter> next();

 private:
  using Waits = std::map<Awaited, std::set<Waiter>>;
  // The waits on one of the store's signals.
  struct Line {
    Waits waits;
    std::uint32_t token = 0;        // From before they were last looked at.
    std::vector<Awaited> arrivals;  // Not looked at yet.
  };

  Line& line_of(const Awaited& awaited);
  void ring() const;
  std::vector<Awaited> in_doubt(segment::Control& control);
  void end(const Awaited& awaited, std::vector<Waiter>& ended);
  // These two need the mutex.
  bool is_empty() const;
  void end_all(std::vector<Waiter>& ended);

  Client client_;
  segment::Clock::time_point looked_at_all_;
  std::mutex mutex_;  // Guards the rest, and is never held during a wait.
  std::array<Line, segment::Control::kNameSignals> lines_;
  bool is_served_ = false;
};

}  // namespace spillway::detail
