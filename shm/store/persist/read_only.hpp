#pragma once

#include <string_view>

#include "shm/store/directory/directory.hpp"

// What a store whose directory is only read must refuse. It gains no block that is to last, so an
// answer that allows a change stays true without the lock. Each fails with kIo.
namespace spillway::store {

// `action` completes "cannot".
[[gnu::noinline]] Status refuse_as_read_only(const Segment& segment, const std::string& action);

// These allow anything in a store that is not read-only. `verb` is what would be done to it.
[[gnu::noinline]] Status require_unsaved_name(const Segment& segment, const Name& name,
                                              const char* verb);
Status require_unsaved_prefix(const Segment& segment, std::string_view prefix, const char* verb);
Status require_unsaved_group(Lock& lock, std::string_view name, const char* verb,
                             const segment::WaitLimit& wait_limit);

}  // namespace spillway::store
