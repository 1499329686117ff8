#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "spillway/export.hpp"
#include "spillway/options.hpp"
#include "spillway/spillway.h"

// From the C interface's arguments to C++'s. All throw Error with kInvalidArgument for a bad one,
// so they belong inside guarded(). `what` is the parameter's name. What is exported is for
// libspillway_heap alone.
namespace spillway::c {

[[noreturn, gnu::cold]] SPILLWAY_API void refuse(const std::string& message);
[[noreturn, gnu::cold]] SPILLWAY_API void refuse_null(const char* what);

template <typename T>
T& required(T* pointer, const char* what) {
  if (pointer == nullptr) refuse_null(what);
  return *pointer;
}

// Empties it, so that a failure hands out nothing.
template <typename T>
T& output(T* pointer, const char* what) {
  return required(pointer, what) = T{};
}

// Null is fine for none. A count too large for an object was negative in the caller's language.
[[gnu::cold]] void check_unusual_array(const void* data, std::size_t count, const char* what);
template <typename T>
std::span<T> array(T* data, std::size_t count, const char* what) {
  if (data == nullptr || count > PTRDIFF_MAX / sizeof(T)) check_unusual_array(data, count, what);
  return {data, count};
}

inline std::span<const std::byte> bytes(const void* data, std::size_t size, const char* what) {
  return array(static_cast<const std::byte*>(data), size, what);
}

std::string_view unusual_text(const char* data, std::size_t length, const char* what);
inline std::string_view text(const char* data, std::size_t length, const char* what) {
  if (data == nullptr || length > PTRDIFF_MAX) return unusual_text(data, length, what);
  return {data, length};
}

// Nothing for the default.
std::optional<Timeout> time(std::int64_t milliseconds, const char* what);
std::optional<Pool> pool(std::int32_t value);

// For a struct that starts with its size. It may be of an older or a newer release than ours.
std::size_t checked_struct_size(std::size_t struct_size, const char* what);

inline constexpr std::uint64_t kGetFlags = SPILLWAY_GET_NO_PROMOTE | SPILLWAY_GET_SHARED_ONLY;

AttachOptions attach_options(const spillway_attach_options* given);
PutOptions convert(const spillway_put_options& given);
GetOptions convert(const spillway_get_options& given);
inline PutOptions put_options(const spillway_put_options* given) {
  return given == nullptr ? PutOptions() : convert(*given);
}
inline GetOptions get_options(const spillway_get_options* given) {
  return given == nullptr ? GetOptions() : convert(*given);
}
// `flags`, if not null, receives those of a consumer, which are otherwise refused.
SPILLWAY_API ExecutionOptions execution_options(const spillway_execution_options* given,
                                                std::uint32_t* flags = nullptr);

}  // namespace spillway::c
