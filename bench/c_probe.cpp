// Gets and puts of 1 KiB through the shared library, from C++ and through the C interface. The two
// take turns in short rounds, so that drift favours neither. Prints each one's median as JSON, in
// nanoseconds of CPU time.
//
//   spillway run --memory 64m -- spillway_c_probe get|put

#include <spillway/spillway.h>

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <spillway/client.hpp>
#include <string>
#include <vector>

namespace {

constexpr std::size_t kBlocks = 10'000;
constexpr int kRounds = 101;

using Names = std::vector<std::string>;

void check(spillway_code code) {
  if (code != SPILLWAY_OK) throw std::runtime_error(spillway_error_message());
}

double cpu_nanoseconds() {
  timespec now{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

template <typename Call>
[[gnu::noinline]] double time_each(const Names& names, Call call) {
  const double start = cpu_nanoseconds();
  for (const std::string& name : names) call(name);
  return (cpu_nanoseconds() - start) / static_cast<double>(names.size());
}

double median(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

template <typename Cpp, typename C, typename Tidy>
void compare(const Names& names, Cpp from_cpp, C from_c, Tidy tidy) {
  std::vector<double> cpp_times;
  std::vector<double> c_times;
  for (int round = 0; round < kRounds; ++round) {
    cpp_times.push_back(time_each(names, from_cpp));
    tidy();
    c_times.push_back(time_each(names, from_c));
    tidy();
  }
  std::printf("{\"cpp\": %f, \"c\": %f}\n", median(cpp_times), median(c_times));
}

void run(bool gets, spillway_client* c_client) {
  const auto client = spillway::Client::attach().value();
  const std::string value(spillway::kKiB, 'v');
  Names names;
  for (std::size_t i = 0; i < kBlocks; ++i) names.push_back("block-" + std::to_string(i));
  const auto put = [&](const std::string& name) { client.put(name, value).throw_if_error(); };
  const auto remove_all = [&] {
    for (const spillway::Status& removed : client.remove_many(names)) removed.throw_if_error();
  };
  if (!gets) {
    const auto put_from_c = [&](const std::string& name) {
      check(spillway_put(c_client, name.data(), name.size(), value.data(), value.size(), nullptr));
    };
    return compare(names, put, put_from_c, remove_all);
  }

  std::ranges::for_each(names, put);
  volatile std::size_t size = 0;  // Reading the bytes would time a cache miss too.
  const auto get = [&](const std::string& name) { size = client.get(name)->size(); };
  const auto get_from_c = [&](const std::string& name) {
    spillway_view view;
    check(spillway_get(c_client, name.data(), name.size(), nullptr, &view));
    size = view.size;
    spillway_view_release(&view);
  };
  compare(names, get, get_from_c, [] {});
  remove_all();
}

}  // namespace

int main(int count, char** arguments) try {
  const std::string call = count == 2 ? arguments[1] : "";
  if (call != "get" && call != "put") throw std::runtime_error("name a call: get or put");
  spillway_client* c_client = nullptr;
  check(spillway_attach(nullptr, &c_client));
  run(call == "get", c_client);
  spillway_detach(c_client);
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "spillway_c_probe: %s\n", error.what());
  return 1;
}
