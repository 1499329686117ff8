#include "python/src/interpreter/signals.hpp"

#include <utility>

#include "python/src/interpreter/gil.hpp"
#include "python/src/interpreter/origin.hpp"

namespace spillway::python {
namespace {

thread_local const bool* interrupting_flag = nullptr;

}  // namespace

bool interrupted() {
  const GilHeld gil;
  const bool* flag = interrupting_flag;
  const InterruptedBy nothing(nullptr);  // A handler's own calls are not the one that is to end.
  const Origin origin;                   // A child that a handler forks must not carry on with it.
  return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0 || origin.inherited() ||
         (flag != nullptr && *flag);
}

InterruptedBy::InterruptedBy(const bool* flag) : outer_(std::exchange(interrupting_flag, flag)) {}

InterruptedBy::~InterruptedBy() { interrupting_flag = outer_; }

Status LongWork::copy(std::span<const std::byte> from, std::byte* to) {
  return in_steps(from, [&](std::span<const std::byte> part) {
    to = std::copy_n(part.data(), part.size(), to);
    return Status();
  });
}

Status LongWork::ask_after(Clock::duration interval) {
  if (Clock::now() - asked_ < interval) return {};
  if (interrupted()) return {Code::kInterrupted, "the copy was interrupted"};
  asked_ = Clock::now();
  return {};
}

}  // namespace spillway::python
