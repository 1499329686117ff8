#pragma once

#include <array>
#include <chrono>
#include <optional>

#include "tests/torture/random.hpp"
#include "tests/torture/record.hpp"

namespace spillway::torture {

// One worker's blocks with a short ttl. It leaves the last of them for the store to remove.
class Perishables {
 public:
  Perishables(const Client& client, std::size_t lane)
      : client_(client), prefix_("perishable/" + std::to_string(lane) + "/") {}

  // Throws Failure on a miss that is too early, or a hit that is too late.
  void step(Random& random);

 private:
  using Clock = std::chrono::system_clock;
  // It expires between the two times.
  struct Put {
    std::uint64_t size;
    Clock::time_point earliest;
    Clock::time_point latest;
  };

  void put(const std::string& name, std::optional<Put>& known, Random& random) const;
  void get(const std::string& name, const Put& known) const;

  const Client& client_;
  std::string prefix_;
  std::array<std::optional<Put>, 8> puts_;
};

}  // namespace spillway::torture
