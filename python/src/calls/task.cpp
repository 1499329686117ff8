#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/exported_buffer.hpp"
#include "python/src/interpreter/origin.hpp"

namespace spillway::python {
namespace {

std::optional<Pool> to_pool(nb::handle pool) {
  if (pool.is_none()) return std::nullopt;
  const auto text = utf8(pool, "a pool");
  if (text != "on_heap" && text != "off_heap") {
    check(Status(Code::kInvalidArgument,
                 "unknown pool '" + std::string(text) + "'; use on_heap or off_heap"));
  }
  return text == "on_heap" ? Pool::kOnHeap : Pool::kOffHeap;
}

ExecutionOptions to_execution_options(nb::handle pool, nb::handle wait) {
  ExecutionOptions options{.pool = to_pool(pool)};
  if (!wait.is_none()) options.wait = to_timeout(wait);
  return options;
}

// A task that keeps its pages, so that their exports end before it does. The GIL guards its
// members.
class OpenTask {
 public:
  explicit OpenTask(const Client& client)
      : task_(without_gil([&] { return client.start_task(); })) {}
  OpenTask(const OpenTask&) = delete;
  OpenTask& operator=(const OpenTask&) = delete;

  std::uint64_t reserve_up_to(std::uint64_t size, nb::handle pool, nb::handle wait) {
    const auto options = to_execution_options(pool, wait);
    return without_gil([&] { return task_.reserve_up_to(size, options); });
  }

  void release(std::uint64_t size, nb::handle pool) {
    const auto chosen = to_pool(pool);
    without_gil([&] { return task_.release(size, chosen); });
  }

  std::uint64_t share(nb::handle pool) const {
    const auto chosen = to_pool(pool);
    return without_gil([&] { return task_.share(chosen); });
  }

  void require(std::uint64_t minimum, nb::handle pool, nb::handle wait) {
    const auto options = to_execution_options(pool, wait);
    without_gil([&] { return task_.require(minimum, options); });
  }

  // Returns the page's number and its memoryview.
  nb::tuple allocate(std::uint64_t size, nb::handle pool, nb::handle wait) {
    const auto options = to_execution_options(pool, wait);
    Page page = without_gil([&] { return task_.allocate(size, options); });
    require_not_ended();
    const std::span<std::byte> memory = page.bytes().first(size);
    detail::ForkPin pin = ExportedBuffer::prepare(page);
    require_not_ended();
    auto open = std::make_unique<ExportedPage>(std::move(page), std::move(pin), memory);
    const nb::object buffer = open->exported.buffer();
    const std::uint64_t number = ++last_page_;  // A finalizer may allocate while the tuple is made.
    pages_.emplace(number, std::move(open));
    return nb::make_tuple(number, buffer);
  }

  void free(std::uint64_t page) { pages_.extract(page); }

  std::uint64_t held(nb::handle pool) const {
    const auto chosen = to_pool(pool);
    const GilReleased released;
    return task_.held(chosen);
  }

  void end() {
    if (std::exchange(ended_, true)) return;
    while (!pages_.empty()) free(pages_.begin()->first);
    if (origin_.inherited()) return;  // The parent's task goes on.
    const Status outcome = [&] {
      const GilReleased released;
      return task_.end().status();
    }();
    ended_ = outcome.ok();  // So that it can be tried again.
    check(outcome);
  }

 private:
  struct ExportedPage {
    ExportedPage(Page allocated, detail::ForkPin its_pin, std::span<std::byte> memory)
        : page(std::move(allocated)), pin(std::move(its_pin)), exported(memory, pin) {}
    Page page;
    detail::ForkPin pin;
    ExportedBuffer exported;
  };

  void require_not_ended() const {
    if (ended_) check(Status(Code::kInvalidArgument, "the task was ended during the call"));
  }

  // Destroyed from the bottom up: exports, then pages, then the task.
  Task task_;
  std::map<std::uint64_t, std::unique_ptr<ExportedPage>> pages_;
  std::uint64_t last_page_ = 0;
  bool ended_ = false;
  Origin origin_;
};

}  // namespace

void bind_tasks(nb::module_& module, nb::class_<Client>& client) {
  client.def(
      "start_task", [](const Client& self) { return new OpenTask(self); },
      nb::rv_policy::take_ownership);
  nb::class_<OpenTask>(module, "Task")
      .def("reserve_up_to", &OpenTask::reserve_up_to, nb::arg(), kAny, kAny)
      .def("release", &OpenTask::release, nb::arg(), kAny)
      .def("share", &OpenTask::share, kAny)
      .def("require", &OpenTask::require, nb::arg(), kAny, kAny)
      .def("allocate", &OpenTask::allocate, nb::arg(), kAny, kAny)
      .def("free", &OpenTask::free)
      .def("held", &OpenTask::held, kAny)
      .def("end", &OpenTask::end);
}

}  // namespace spillway::python
