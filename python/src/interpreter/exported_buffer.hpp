#pragma once

#include <cstddef>
#include <span>

#include "python/src/interpreter/calling.hpp"
#include "shm/client/fork/fork_pin.hpp"

namespace spillway::python {

// Exports writable memory of the store to Python.
//
// Nothing can take a pointer back from an array, and one made inside a `with` usually outlives it.
// So Python never gets the store's own address, but a second mapping of the same pages. If anything
// still refers to that at the end of the export, a private copy takes its place.
// A forked child shares the mapping, and with it the pin that keeps its memory from being reused.
// Small ranges, for which a mapping costs more than a copy, are private from the start.
class ExportedBuffer {
 public:
  static constexpr std::size_t kSmallestMapped = 64 * kKiB;

  // Makes the memory of a writer or a page ready to be exported: pins and zeroes it, unless Python
  // is to get a copy. It pins before it releases the GIL, so another thread may end the page's
  // task.
  template <typename Handle>
  static detail::ForkPin prepare(const Handle& handle) {
    const std::span<std::byte> memory = handle.bytes();
    if (memory.size() < kSmallestMapped) return {};
    Result<detail::ForkPin> pin = detail::ForkPin::on(handle);
    check(pin.status());
    if (pin->held()) clear(memory);
    return *std::move(pin);
  }

  // `memory` and `pin`, which is from prepare(), must outlive the export. It starts as zeroes.
  ExportedBuffer(std::span<std::byte> memory, const detail::ForkPin& pin);
  ExportedBuffer(const ExportedBuffer&) = delete;
  ExportedBuffer& operator=(const ExportedBuffer&) = delete;
  ~ExportedBuffer();

  // A memoryview, which is released at the end of the export. Null from then on.
  nb::object buffer() const { return buffer_; }
  // Ends the export with all that Python wrote in place. Destruction ends it without that promise.
  void commit();

  // For a forked child: those that came without their pin become private copies.
  static void detach_unpinned();

 private:
  static void clear(std::span<std::byte> memory);
  void end() noexcept;

  std::span<std::byte> memory_;
  const detail::ForkPin& pin_;
  nb::object memory_object_;
  nb::object buffer_;
};

// Both return writable memoryviews. Unlike bytearray(), the first aligns as the store does and lets
// other threads run. The second keeps `owner`, which must keep `memory` valid.
nb::object copy_of(std::span<const std::byte> bytes);
nb::object memoryview_of(std::span<std::byte> memory, nb::object owner);

void bind_exported_buffers(nb::module_& module);

}  // namespace spillway::python
