#pragma once

#include <memory>

#include "alloc/journal.hpp"

namespace spillway::testing {

// The way past the store, for tests of the allocator and tests that damage the metadata.
struct Tamper {
  static alloc::Transaction transaction(alloc::Journal& journal) {
    return alloc::Transaction(journal);
  }
  template <typename T>
  static void set(alloc::Logged<T>& field, std::type_identity_t<T> value) {
    static const auto unused = std::make_unique<alloc::Journal>();
    transaction(*unused).init(field, value);
  }
};

}  // namespace spillway::testing
