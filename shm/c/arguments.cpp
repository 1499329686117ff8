#include "shm/c/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "shm/report/printable.hpp"

namespace spillway::c {
namespace {

static_assert(SPILLWAY_DISK_ONLY == static_cast<int>(Level::kDiskOnly) &&
              SPILLWAY_MEMORY_AND_DISK_DESER == static_cast<int>(Level::kMemoryAndDiskDeser));
// Padding would be a newer release's field that nobody was told to zero.
static_assert(std::has_unique_object_representations_v<spillway_attach_options> &&
              std::has_unique_object_representations_v<spillway_put_options> &&
              std::has_unique_object_representations_v<spillway_get_options> &&
              std::has_unique_object_representations_v<spillway_execution_options>);

[[gnu::cold]] void copy_other_size(const void* given, void* ours, std::size_t our_size) {
  std::size_t size = 0;
  std::memcpy(&size, given, sizeof size);
  const std::span all(static_cast<const char*>(given), checked_struct_size(size, "options"));
  const std::size_t known = std::min(size, our_size);
  if (std::ranges::any_of(all.subspan(known), [](char byte) { return byte != 0; })) {
    refuse(fmt::format(
        "options has a field set past its first {} bytes, which are all that libspillway {} knows; "
        "zero the struct before you fill it, or use a newer library",
        our_size, spillway_version()));
  }
  std::memcpy(ours, given, known);
}

// Fields that the caller's release did not have are zero.
template <typename Options>
Options in_our_size(const Options& given) {
  if (given.struct_size == sizeof(Options)) return given;
  Options ours{};
  copy_other_size(&given, &ours, sizeof ours);
  return ours;
}

[[noreturn, gnu::cold]] void refuse_number(const char* what, std::int64_t value, const char* rule) {
  refuse(fmt::format("{} cannot be {}: {}", what, value, rule));
}

void check_flags(std::uint64_t flags, std::uint64_t known) {
  if ((flags & ~known) != 0)
    refuse_number("flags", static_cast<std::int64_t>(flags), "this call does not know them all");
}

}  // namespace

void refuse(const std::string& message) { throw Error({Code::kInvalidArgument, message}); }

void refuse_null(const char* what) { refuse(fmt::format("{} must not be null", what)); }

void check_unusual_array(const void* data, std::size_t count, const char* what) {
  if (count == 0) return;
  if (data == nullptr) refuse_null(what);
  refuse(fmt::format("{} cannot have a length of {}", what, static_cast<std::ptrdiff_t>(count)));
}

std::string_view unusual_text(const char* data, std::size_t length, const char* what) {
  if (data != nullptr && length == SPILLWAY_STRLEN) return data;
  check_unusual_array(data, length, what);
  return "";
}

std::optional<Timeout> time(std::int64_t milliseconds, const char* what) {
  if (milliseconds == 0) return std::nullopt;
  if (milliseconds == SPILLWAY_NO_WAIT) return Timeout::zero();
  if (milliseconds < 0)
    refuse_number(what, milliseconds, "give a time, SPILLWAY_FOREVER or SPILLWAY_NO_WAIT");
  return Timeout(milliseconds);
}

std::optional<Pool> pool(std::int32_t value) {
  if (value == SPILLWAY_POOL_DEFAULT) return std::nullopt;
  if (value != SPILLWAY_POOL_ON_HEAP && value != SPILLWAY_POOL_OFF_HEAP)
    refuse_number("pool", value, "give one of the SPILLWAY_POOL_ constants");
  return value == SPILLWAY_POOL_ON_HEAP ? Pool::kOnHeap : Pool::kOffHeap;
}

std::size_t checked_struct_size(std::size_t struct_size, const char* what) {
  constexpr std::size_t kLargest = 4096;
  if (struct_size == 0 || struct_size > kLargest || struct_size % sizeof(std::size_t) != 0) {
    refuse(fmt::format("{}->struct_size cannot be {}: set it to the sizeof the struct", what,
                       struct_size));
  }
  return struct_size;
}

AttachOptions attach_options(const spillway_attach_options* given) {
  if (given == nullptr) return {};
  const spillway_attach_options from = in_our_size(*given);
  if (from.store != nullptr && from.store_length == 0)
    refuse("store is set but store_length is 0: give its length or SPILLWAY_STRLEN, or null");
  AttachOptions options{.store = std::string(text(from.store, from.store_length, "store")),
                        .timeout = time(from.timeout_ms, "timeout_ms").value_or(kDefaultTimeout)};
  if (from.on_eviction != nullptr) {
    options.on_eviction = [from](const Eviction& evicted) {
      from.on_eviction(from.context, evicted.name.c_str(), evicted.name.size(), evicted.size,
                       evicted.on_disk ? 1 : 0);
    };
  }
  if (from.on_warning != nullptr) {
    options.on_warning = [from](std::string_view warning) {
      from.on_warning(from.context, report::printable(warning).c_str());
    };
  }
  if (from.interrupted != nullptr)
    options.interrupted = [from] { return from.interrupted(from.context) != 0; };
  return options;
}

PutOptions convert(const spillway_put_options& given) {
  const spillway_put_options from = in_our_size(given);
  check_flags(from.flags, SPILLWAY_PUT_OWNED | SPILLWAY_PUT_REPLACE | SPILLWAY_PUT_SHARED_ONLY);
  if (from.level < 0 || from.level > SPILLWAY_MEMORY_AND_DISK_DESER)
    refuse_number("level", from.level, "give one of the levels in spillway.h");
  if (from.ttl_ms < 0) refuse_number("ttl_ms", from.ttl_ms, "give a time, or 0 for none");
  if (from.group != nullptr && from.group_length == 0)
    refuse("group is set but group_length is 0: give its length or SPILLWAY_STRLEN, or null");
  PutOptions options{.owned = (from.flags & SPILLWAY_PUT_OWNED) != 0,
                     .replace = (from.flags & SPILLWAY_PUT_REPLACE) != 0,
                     .type = from.type,
                     .shared_only = (from.flags & SPILLWAY_PUT_SHARED_ONLY) != 0};
  if (from.level != SPILLWAY_LEVEL_DEFAULT) options.level = static_cast<Level>(from.level);
  if (from.group_length != 0) options.group = text(from.group, from.group_length, "group");
  if (from.ttl_ms != 0) options.ttl = Timeout(from.ttl_ms);
  return options;
}

GetOptions convert(const spillway_get_options& given) {
  const spillway_get_options from = in_our_size(given);
  check_flags(from.flags, kGetFlags);
  return {.wait = time(from.wait_ms, "wait_ms").value_or(Timeout::zero()),
          .promote = (from.flags & SPILLWAY_GET_NO_PROMOTE) == 0,
          .shared_only = (from.flags & SPILLWAY_GET_SHARED_ONLY) != 0};
}

ExecutionOptions execution_options(const spillway_execution_options* given, std::uint32_t* flags) {
  if (given == nullptr) return {};
  const spillway_execution_options from = in_our_size(*given);
  check_flags(from.flags, flags != nullptr ? SPILLWAY_SPILL_FOR_OTHER_TASKS : 0);
  if (flags != nullptr) *flags = from.flags;
  return {pool(from.pool), time(from.wait_ms, "wait_ms")};
}

}  // namespace spillway::c
