#include "shm/c/errors.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "shm/c/arguments.hpp"
#include "shm/report/printable.hpp"

namespace spillway::c {
namespace {

static_assert(SPILLWAY_NOT_FOUND == static_cast<int>(Code::kNotFound) &&
              SPILLWAY_NO_STORE == static_cast<int>(Code::kNoStore) &&
              SPILLWAY_INTERRUPTED == static_cast<int>(Code::kInterrupted) &&
              SPILLWAY_CHANGED == static_cast<int>(Code::kChanged));

// It has no destructor and needs no malloc, so it serves atexit handlers and a full heap too.
struct LatestFailure {
  spillway_code code;
  std::array<char, 2048> message;
};
thread_local LatestFailure latest_failure{};

// Of the latest batch. One that failed as a whole has one message for all its items.
struct BatchMessages {
  std::size_t count = 0;
  std::vector<std::string> messages;

  ~BatchMessages() { gone = true; }
  static inline thread_local bool gone = false;  // A thread's exit may yet call the library.
};
thread_local BatchMessages batch_messages;

// Cuts a long message between two characters.
spillway_code record_text(spillway_code code, std::string_view message) noexcept {
  LatestFailure& latest = latest_failure;
  std::size_t length = std::min(message.size(), latest.message.size() - 1);
  while (length < message.size() && (message[length] & 0xc0) == 0x80) --length;
  std::memcpy(latest.message.data(), message.data(), length);
  latest.message[length] = '\0';
  return latest.code = code;
}

constexpr std::string_view kOutOfMemory = "this process is out of private memory: malloc failed";

spillway_code record_printable(spillway_code code, std::string_view message) noexcept {
  try {
    return record_text(code, report::printable(message));
  } catch (const std::bad_alloc&) {
    return record_text(code, kOutOfMemory);
  }
}

}  // namespace

spillway_code record_failure(const Status& failure) noexcept {
  const auto code = static_cast<spillway_code>(failure.code());
  try {
    return record_printable(code, failure.message());
  } catch (const std::bad_alloc&) {
    return record_text(code, kOutOfMemory);
  }
}

spillway_code record_current_exception() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return record_failure(error.status());
  } catch (const std::bad_alloc&) {
    return record_text(SPILLWAY_NO_MEMORY, kOutOfMemory);
  } catch (const std::exception& error) {
    return record_printable(SPILLWAY_IO, error.what());
  } catch (...) {
    return record_text(SPILLWAY_IO, "a callback threw an exception");
  }
}

Status call_back(const char* what, const std::function<spillway_code()>& callback) {
  latest_failure.code = SPILLWAY_OK;
  const spillway_code code = callback();
  if (code == SPILLWAY_OK) return {};
  const bool known = code > SPILLWAY_OK && code <= SPILLWAY_CHANGED;
  return {known ? static_cast<Code>(code) : Code::kIo,
          code == latest_failure.code
              ? std::string(latest_failure.message.data())
              : std::string("the ") + what + " callback failed with code " + std::to_string(code)};
}

spillway_code record_batch(std::vector<Status> outcomes, spillway_code* codes) {
  const auto first = std::ranges::find_if_not(outcomes, &Status::ok);
  std::vector<std::string> messages(first == outcomes.end() ? 0 : outcomes.size());
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    if (codes != nullptr) codes[i] = static_cast<spillway_code>(outcomes[i].code());
    if (!outcomes[i]) messages[i] = report::printable(outcomes[i].message());
  }
  if (!BatchMessages::gone) {
    batch_messages.count = messages.size();
    batch_messages.messages = std::move(messages);
  }
  return first == outcomes.end() ? SPILLWAY_OK : record_failure(*first);
}

void record_failed_batch(std::size_t count, spillway_code* codes) noexcept {
  if (codes != nullptr) std::fill_n(codes, count, latest_failure.code);
  if (BatchMessages::gone) return;
  try {
    batch_messages.messages.assign(1, latest_failure.message.data());
    batch_messages.count = count;
  } catch (const std::bad_alloc&) {
    batch_messages.count = 0;
  }
}

}  // namespace spillway::c

namespace c = spillway::c;

const char* spillway_error_message() { return c::latest_failure.message.data(); }

const char* spillway_batch_message(size_t index) {
  if (c::BatchMessages::gone || index >= c::batch_messages.count) return "";
  const std::vector<std::string>& messages = c::batch_messages.messages;
  return messages[std::min(index, messages.size() - 1)].c_str();
}

spillway_code spillway_fail(spillway_code code, const char* message, size_t message_length) {
  return c::guarded(
      [&] { return c::record_printable(code, c::text(message, message_length, "message")); });
}

const char* spillway_version() { return SPILLWAY_VERSION; }
