#pragma once

#include <sys/types.h>

#include <deque>
#include <functional>

#include "tests/torture/random.hpp"
#include "tests/torture/record.hpp"

namespace spillway::torture {

// Each takes a slot in the store, so there are only so many at once.
inline constexpr std::size_t kForkedReaders = 2;

struct KeptView {
  View view;
  Version version;
};

// Forks a child that reads the views it inherits a little later, whatever has become of this
// process, and then some blocks for itself. `seats` is a directory that all workers share.
void fork_reader(Record& record, const Client& client, const std::deque<KeptView>& views,
                 const std::string& seats, Random& random);

bool no_reader_is_left(const std::string& seats);

// Collects the readers that have ended, and throws Failure if one crashed. It stops at a child that
// `is_other`.
void collect_readers(const std::function<bool(pid_t)>& is_other = {});

}  // namespace spillway::torture
