#include "tests/torture/perishables.hpp"

#include "tests/support/data.hpp"

namespace spillway::torture {

void Perishables::step(Random& random) {
  const std::size_t index = random.below(puts_.size());
  const std::string name = prefix_ + std::to_string(index);
  if (random.one_in(30)) {
    allow(client_.remove_prefix(prefix_), "remove_prefix");
    if (client_.contains(name)) throw Failure("block " + name + " outlived its prefix");
    puts_ = {};
  } else if (const std::optional<Put>& known = puts_[index]; known && random.one_in(2)) {
    get(name, *known);
  } else {
    put(name, puts_[index], random);
  }
}

void Perishables::put(const std::string& name, std::optional<Put>& known, Random& random) const {
  const std::uint64_t size = random.below(random.one_in(2) ? 2 * kKiB : 100 * kKiB);
  const Timeout ttl(1 + random.below(1U << random.below(9)));
  const Level level = random.one_in(4) ? Level::kDiskOnly : Level::kMemoryAndDiskSer;
  const Clock::time_point begun = Clock::now();
  const bool has_expired = known && begun >= known->latest;
  allow(client_.put(name, testing::pattern(size, size),
                    {.level = level, .replace = !has_expired, .ttl = ttl}),
        "a put with a ttl");
  known = {size, std::chrono::floor<Timeout>(begun) + ttl, Clock::now() + ttl};
}

void Perishables::get(const std::string& name, const Put& known) const {
  const Clock::time_point begun = Clock::now();
  const Result<View> view = client_.get(name);
  if (!allow(view, "get", Code::kNotFound)) {
    if (Clock::now() < known.earliest) throw Failure("lost block " + name + " before its time");
    return;
  }
  if (begun >= known.latest) throw Failure("block " + name + " outlived its ttl");
  if (view->size() != known.size || !testing::is_pattern(view->bytes(), known.size))
    throw Failure("wrong bytes in block " + name);
}

}  // namespace spillway::torture
