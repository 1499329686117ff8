#pragma once

#include <cstddef>
#include <span>

#include "calls.hpp"

namespace spillway::python {

// Lends writable memory of the store to Python.
//
// Nothing can take a pointer back from an array, and one made inside a `with` usually outlives it.
// So Python never gets the store's own address, but a second mapping of the same pages. If anything
// still refers to that at the end of the loan, a private copy takes its place.
// Small ranges, for which a mapping costs more than a copy, are private from the start.
class Loan {
 public:
  // `memory` must outlive the loan. `shared` says that it is in the segment.
  Loan(std::span<std::byte> memory, bool shared);
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  // A memoryview, which is released at the end of the loan. Null from then on.
  nb::object buffer() const { return buffer_; }
  // Ends the loan with all that Python wrote in place. Destruction ends it without that promise.
  void commit();

 private:
  void end() noexcept;

  std::span<std::byte> memory_;
  nb::object window_;
  nb::object buffer_;
};

// Both return writable memoryviews. Unlike bytearray(), the first aligns as the store does and lets
// other threads run. The second keeps `owner`, which must keep `memory` valid.
nb::object copy_of(std::span<const std::byte> bytes);
nb::object window_onto(std::span<std::byte> memory, nb::object owner);

void bind_loans(nb::module_& module);

}  // namespace spillway::python
