#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "spillway/status.hpp"

namespace spillway::os {

// "ACTION: REASON; REMEDY", for a caller whose contract fixes the code.
inline Status system_error(Code code, int error, const std::string& action,
                           const std::string& remedy = {}) {
  return {code, action + ": " + std::generic_category().message(error) +
                    (remedy.empty() ? "" : "; " + remedy)};
}

// The same, with the code that fits the errno.
inline Status system_error(int error, const std::string& action, const std::string& remedy = {}) {
  Code code = Code::kIo;
  if (error == EACCES || error == EPERM || error == EROFS) code = Code::kPermissionDenied;
  if (error == ENOSPC || error == EDQUOT) code = Code::kNoSpace;
  if (error == ENOMEM) code = Code::kNoMemory;
  return system_error(code, error, action, remedy);
}

// The same, as kNoSpace if the volume is full and otherwise as kIo. For files, where
// kPermissionDenied and kNoMemory would be taken for the store's.
inline Status io_error(int error, const std::string& action,
                       const std::string& remedy_if_full = {}) {
  if (error == EFBIG) return system_error(Code::kIo, error, action, "raise ulimit -f");
  if (error != ENOSPC && error != EDQUOT) return system_error(Code::kIo, error, action);
  return system_error(Code::kNoSpace, error, action, remedy_if_full);
}

}  // namespace spillway::os
