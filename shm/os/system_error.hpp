#pragma once

#include <cerrno>
#include <string>
#include <system_error>

#include "spillway/status.hpp"

namespace spillway::os {

// "ACTION: REASON; REMEDY", with the code that fits the errno.
inline Status system_error(int error, const std::string& action, const std::string& remedy = {}) {
  Code code = Code::kIo;
  if (error == EACCES || error == EPERM || error == EROFS) code = Code::kPermissionDenied;
  if (error == ENOSPC || error == EDQUOT) code = Code::kNoSpace;
  if (error == ENOMEM) code = Code::kNoMemory;
  return {code, action + ": " + std::generic_category().message(error) +
                    (remedy.empty() ? "" : "; " + remedy)};
}

}  // namespace spillway::os
