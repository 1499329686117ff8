#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

// What the C and C++ drivers of the table of calls share. JavaCalls.java does the same.
// They need 64 MiB of room in the store, and no block whose name starts with "calls/".
namespace spillway::calls {

// A round makes `count` calls, each on a block or handle of its own.
struct Value {
  const char* label;
  std::size_t bytes;
  std::size_t count;

  Value only(std::size_t calls) const { return {label, bytes, std::min(count, calls)}; }
};
inline constexpr std::size_t kMostCalls = 256;
inline constexpr Value kNoValue{"", 0, kMostCalls};
inline constexpr Value kSmall{"1 KiB", 1024, kMostCalls};
inline constexpr Value kLarge{"4 MiB", 4 << 20, 4};
// Each stream reserves 1 MiB or more, and each client takes a worker's slot.
inline constexpr std::size_t kFew = 4;
inline constexpr const char* kGroup = "calls";
inline constexpr const char* kPrefix = "calls/";

// Run for each call of a round, before the first and after the last, and not timed.
using Step = std::function<void(std::size_t)>;
struct Around {
  Step before = {};
  Step after = {};
};

inline Step both(const Step& first, const Step& second) {
  return [=](std::size_t i) {
    first(i);
    second(i);
  };
}

struct Figures {
  double ns;
  double p99_ns;
};

// So that the compiler keeps the call that gave it.
template <typename T>
void use(const T& result) {
  asm volatile("" : : "r"(&result) : "memory");
}

// Rounds that are timed whole give the mean. They take turns with rounds in which each call is
// timed, for the tail, which so includes one reading of the clock.
template <typename Call>
Figures measure_rounds(std::size_t calls, std::size_t items, const Call& call,
                       const Around& around) {
  using Clock = std::chrono::steady_clock;
  const auto ns_since = [](Clock::time_point start) {
    return std::chrono::duration<double, std::nano>(Clock::now() - start).count();
  };
  const auto round = [&](const auto& body) {
    for (std::size_t i = 0; around.before && i < items; ++i) around.before(i);
    body();
    for (std::size_t i = 0; around.after && i < items; ++i) around.after(i);
  };
  double total = 0;
  std::vector<double> singles;
  const auto whole = [&] {
    const auto start = Clock::now();
    for (std::size_t i = 0; i < calls; ++i) call(i);
    total += ns_since(start);
  };
  const auto one_by_one = [&] {
    for (std::size_t i = 0; i < calls; ++i) {
      const auto start = Clock::now();
      call(i);
      singles.push_back(ns_since(start));
    }
  };
  for (const auto start = Clock::now(); total == 0 || ns_since(start) < 2e7;) round(whole);
  total = 0;
  for (const auto start = Clock::now(); total == 0 || ns_since(start) < 1e8;) {
    round(whole);
    round(one_by_one);
  }
  const auto p99 = singles.begin() + static_cast<std::ptrdiff_t>(singles.size() * 99 / 100);
  std::ranges::nth_element(singles, p99);
  const double per_item = static_cast<double>(calls) / static_cast<double>(items);
  return {total / static_cast<double>(singles.size()) * per_item, *p99 * per_item};
}

template <typename Call>
Figures measure(const Value& value, const Call& call, const Around& around = {}) {
  return measure_rounds(value.count, value.count, call, around);
}

// Prints a JSON line for each row.
class Table {
 public:
  explicit Table(const char* interface) : interface_(interface) {}

  struct Row {
    Row(const char* method) : call(method), beneath(method) {}
    Row(const char* function, const char* method) : call(function), beneath(method) {}
    const char* call;
    const char* beneath;
  };

  template <typename Call>
  void time(Row row, const Value& value, const Call& call, const Around& around = {}) const {
    print(row, value, measure(value, call, around));
  }
  // One call works on all of a round's blocks, and the figures are for each block.
  template <typename Call>
  void time_batch(Row row, const Value& value, const Call& call, const Around& around = {}) const {
    print(row, value, measure_rounds(1, value.count, [&](std::size_t) { call(); }, around));
  }

  void print(Row row, const Value& value, Figures ours, std::optional<Figures> lmdb = {}) const {
    std::printf(R"({"interface": "%s", "call": "%s", "value": "%s", "ns": %.1f, "p99_ns": %.1f, )"
                R"("beneath": "%s", "bytes": %zu)",
                interface_, row.call, value.label, ours.ns, ours.p99_ns, row.beneath, value.bytes);
    if (lmdb) {
      std::printf(R"(, "peer": "LMDB", "peer_ns": %.1f, "peer_p99_ns": %.1f)", lmdb->ns,
                  lmdb->p99_ns);
    }
    std::puts("}");
  }

 private:
  const char* interface_;
};

// What a driver works with.
struct Subject {
  explicit Subject(std::span<char*> arguments) {
    for (std::size_t at = 1; at + 1 < arguments.size(); at += 2) {
      const std::string flag = arguments[at];
      if (flag == "--store") store = arguments[at + 1];
      if (flag == "--blocks") blocks = std::stoull(arguments[at + 1]);
    }
    if (arguments.size() != 5 || store.empty() || blocks == 0)
      throw std::invalid_argument("arguments: --store NAME --blocks N");
    for (std::size_t i = 0; i < kMostCalls; ++i) names.push_back(kPrefix + std::to_string(i));
  }

  // Draws each of `drawn` anew from the blocks that the store came with.
  Step draw() {
    return [this](std::size_t i) { drawn[i] = "fill/" + std::to_string(random() % blocks); };
  }

  std::string store;
  std::uint64_t blocks = 0;
  std::vector<std::string> names;
  std::vector<std::string> drawn{kMostCalls};
  std::vector<std::byte> bytes{kLarge.bytes, std::byte{'v'}};
  std::mt19937_64 random{std::random_device()()};
};

template <typename Driver>
int drive(int count, char** arguments) {
  try {
    Driver(std::span(arguments, count)).run();
    return 0;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "%s: %s\n", arguments[0], error.what());
    return 1;
  }
}

}  // namespace spillway::calls
