#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "spillway/client.hpp"

// Arrays of records that other processes use in place, with no decoding.
namespace spillway {

// Derived from the type's qualified name, size and alignment. The name is the one that the C++ ABI
// fixes, so g++ and clang agree. Fields play no part: rename a type when you rearrange it.
template <typename T>
TypeTag type_tag() {
  static const TypeTag tag = [] {
    const std::string identity = std::string(typeid(T).name()) + ' ' + std::to_string(sizeof(T)) +
                                 ' ' + std::to_string(alignof(T));
    TypeTag hash = 0xcbf29ce484222325;  // FNV-1a.
    for (const char c : identity) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
    return hash | TypeTag{1} << 63;  // Leaves the lower half to tags that programs pick themselves.
  }();
  return tag;
}

// A record must hold no pointer either, which the compiler can check only at the top level.
template <typename T>
concept Record = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && alignof(T) <= 64;

namespace detail {

inline Status wrong_type(const std::string& what, TypeTag stored, TypeTag wanted) {
  const auto describe = [](TypeTag tag) {
    return tag == kRawBytes ? "raw bytes" : "type " + std::to_string(tag);
  };
  return {Code::kWrongType, what + " was stored as " + describe(stored) + ", not as " +
                                describe(wanted) + "; use the type that its writer used"};
}

template <typename T>
Result<std::uint64_t> array_bytes(std::uint64_t count) {
  if (count <= std::numeric_limits<std::uint64_t>::max() / sizeof(T)) return count * sizeof(T);
  return Status(Code::kInvalidArgument, "the size of " + std::to_string(count) + " records of " +
                                            format_size(sizeof(T)) + " does not fit in 64 bits");
}

struct ArrayAccess {
  template <typename Typed>
  static Result<Typed> wrap(Result<Writer> writer) {
    if (!writer) return writer.status();
    return Typed(*std::move(writer));
  }
};

}  // namespace detail

// A View of records.
template <Record T>
class [[nodiscard]] ArrayView {
 public:
  ArrayView() = default;

  // Takes what a get, get_or_compute or seal_to_view returned. Fails as that did, or kWrongType.
  static Result<ArrayView> from(Result<View> block) {
    if (!block) return block.status();
    if (block->type() != type_tag<T>()) {
      return detail::wrong_type("the block", block->type(), type_tag<T>());
    }
    if (block->size() % sizeof(T) != 0) {
      return Status(Code::kWrongType, "a block of " + std::to_string(block->size()) +
                                          " bytes is no whole number of records of " +
                                          std::to_string(sizeof(T)));
    }
    return ArrayView(*std::move(block));
  }

  const T* data() const { return reinterpret_cast<const T*>(view_.bytes().data()); }
  std::size_t size() const { return view_.size() / sizeof(T); }
  bool empty() const { return size() == 0; }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T& operator[](std::size_t index) const { return data()[index]; }
  bool in_shared_memory() const { return view_.in_shared_memory(); }

 private:
  explicit ArrayView(View view) : view_(std::move(view)) {}

  View view_;
};

// A Writer of records.
template <Record T>
class ArrayWriter {
 public:
  // Not initialised. Empty once sealed.
  std::span<T> records() const {
    return {reinterpret_cast<T*>(writer_.bytes().data()), writer_.bytes().size() / sizeof(T)};
  }
  // Keeps only the first `count` records.
  Status shrink(std::uint64_t count) {
    const auto size = detail::array_bytes<T>(count);
    return size ? writer_.shrink(*size) : size.status();
  }
  Status seal() { return writer_.seal(); }
  Result<View> seal_to_view() { return writer_.seal_to_view(); }

 private:
  friend struct detail::ArrayAccess;
  explicit ArrayWriter(Writer writer) : writer_(std::move(writer)) {}

  Writer writer_;
};

// These are Client::create(), Claim::create(), Client::put() and Client::get() for records.

template <Record T>
Result<ArrayWriter<T>> create_array(const Client& client, std::string_view name,
                                    std::uint64_t count, PutOptions options = {}) {
  const auto size = detail::array_bytes<T>(count);
  if (!size) return size.status();
  options.type = type_tag<T>();
  return detail::ArrayAccess::wrap<ArrayWriter<T>>(client.create(name, *size, options));
}

template <Record T>
Result<ArrayWriter<T>> create_array(Claim claim, std::uint64_t count) {
  const auto size = detail::array_bytes<T>(count);
  if (!size) return size.status();
  return detail::ArrayAccess::wrap<ArrayWriter<T>>(claim.create(*size, type_tag<T>()));
}

template <std::ranges::contiguous_range Records>
  requires Record<std::ranges::range_value_t<Records>>
Status put_array(const Client& client, std::string_view name, const Records& records,
                 PutOptions options = {}) {
  options.type = type_tag<std::ranges::range_value_t<Records>>();
  const std::span all(std::ranges::data(records), std::ranges::size(records));
  return client.put(name, std::as_bytes(all), options);
}

template <Record T>
Result<ArrayView<T>> get_array(const Client& client, std::string_view name,
                               const GetOptions& options = {}) {
  return ArrayView<T>::from(client.get(name, options));
}

}  // namespace spillway
