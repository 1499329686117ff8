#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "spillway/export.hpp"

namespace spillway {

// Later releases may add codes, so give a switch over them a default.
enum class Code : std::uint8_t {
  kOk,
  kNotFound,          // No such block.
  kInvalidArgument,   // A bad name, size or setting, or a handle that is spent.
  kNoMemory,          // The pool cannot admit the request.
  kNoSpace,           // The disk or /dev/shm is full, or a limit on a count is reached.
  kAlreadyExists,     // The name is taken.
  kTimedOut,          // The message says what was waited for.
  kNoStore,           // The store does not exist, or has been stopped.
  kIo,                // A system call failed.
  kCorrupt,           // Stored bytes failed verification.
  kWrongType,         // The value was stored as another type.
  kPermissionDenied,  // The store or a directory is not ours to use.
  kIncompatible,      // The store has another layout version.
  kOwnerDied,         // A process died while changing user memory.
  kInterrupted,       // AttachOptions::interrupted ended a wait.
  kChanged,           // The name no longer has the block that was read.
};

namespace detail {
struct Origin;
}

// Success, or a code with a message that gives the cause, the numbers and the remedy.
class [[nodiscard]] Status {
 public:
  Status() = default;
  Status(Code code, std::string message)
      : failure_(code == Code::kOk ? nullptr : new Failure{code, std::move(message)}) {}
  Status(const Status& other) : failure_(other.ok() ? nullptr : new Failure(*other.failure_)) {}
  Status(Status&& other) noexcept = default;
  Status& operator=(Status other) noexcept {
    failure_.swap(other.failure_);
    return *this;
  }
  ~Status() = default;

  bool ok() const { return failure_ == nullptr; }
  explicit operator bool() const { return ok(); }
  Code code() const { return failure_ ? failure_->code : Code::kOk; }
  std::string message() const { return failure_ ? failure_->message : std::string(); }

  // For callers who prefer exceptions: throws Error unless ok().
  void throw_if_error() const;

 private:
  friend struct detail::Origin;
  struct Failure {
    Code code;
    std::string message;
    std::uint8_t origin = 0;  // For the store's count of failures by reason.
  };
  // Out of line, so that the check is all that a success pays.
  struct Deleter {
    [[gnu::cold, gnu::noinline]] void operator()(const Failure* failure) const { delete failure; }
  };
  std::unique_ptr<const Failure, Deleter> failure_;
};

// Thrown only on request: by Status::throw_if_error(), or by using the value of a failed Result.
// Code built without exceptions prints the message there, and aborts.
class SPILLWAY_API Error : public std::runtime_error {
 public:
  explicit Error(Status status) : runtime_error(status.message()), status_(std::move(status)) {}
  const Status& status() const { return status_; }

 private:
  Status status_;
};

namespace detail {
[[noreturn]] inline void throw_error(const Status& status) {
#ifdef __cpp_exceptions
  throw Error(status);
#else
  (void)std::fprintf(stderr, "spillway: %s\n", status.message().c_str());
  std::abort();
#endif
}
}  // namespace detail

inline void Status::throw_if_error() const {
  if (!ok()) detail::throw_error(*this);
}

// A value, or the Status that says why there is none.
template <typename T>
class [[nodiscard]] Result {
 public:
  template <typename U = T>
    requires(std::is_convertible_v<U, T> && !std::is_same_v<std::remove_cvref_t<U>, Status> &&
             !std::is_same_v<std::remove_cvref_t<U>, Result>)
  Result(U&& value) : value_(std::forward<U>(value)) {}  // NOLINT(bugprone-forwarding-*)
  Result(Status failure) : status_(std::move(failure)) {
    if (status_.ok())
      status_ = Status(Code::kInvalidArgument, "a Result needs a value or an error");
  }

  bool ok() const { return value_.has_value(); }
  explicit operator bool() const { return ok(); }
  const Status& status() const& { return status_; }
  Status status() && { return std::move(status_); }
  Code code() const { return status_.code(); }
  std::string message() const { return status_.message(); }

  // These throw Error unless ok().
  T& value() & { return checked(*this); }
  const T& value() const& { return checked(*this); }
  T value() && { return std::move(checked(*this)); }
  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T operator*() && { return std::move(value()); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  template <typename Self>
  static auto& checked(Self& self) {
    if (!self.value_.has_value()) detail::throw_error(self.status_);
    return *self.value_;
  }

  std::optional<T> value_;
  Status status_;
};

}  // namespace spillway
