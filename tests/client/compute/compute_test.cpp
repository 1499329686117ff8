#include <ucontext.h>

#include <array>
#include <cstring>
#include <thread>

#include "tests/support/test_store.hpp"

namespace spillway::testing {
namespace {

Result<View> write_answer(Claim claim) {
  Writer writer = claim.create(2).value();
  std::memcpy(writer.bytes().data(), "42", 2);
  return writer.seal_to_view();
}

TEST(GetOrCompute, OthersWaitBeyondTheirTimeoutWhileTheComputerLives) {
  const TestStore store(kMiB);
  const Client client = store.attach({.timeout = Timeout(50)});
  const Latch computing;
  const Latch may_finish;
  Child computer([&] {
    EXPECT_OK(store.attach().get_or_compute("a", [&](Claim claim) {
      computing.post();
      EXPECT_TRUE(may_finish.wait());
      return write_answer(std::move(claim));
    }));
  });
  ASSERT_TRUE(computing.wait());
  const auto never = [](Claim) { return Result<View>(Status(Code::kIo, "computed twice")); };
  Child waiter([&] {
    EXPECT_EQ(store.attach({.timeout = Timeout(200)}).get_or_compute("a", never)->text(), "42");
  });
  EXPECT_EQ(client.get_or_compute("a", never, {}, Timeout(400)).code(), Code::kTimedOut);
  may_finish.post();
  EXPECT_EQ(waiter.wait(), 0);
  EXPECT_EQ(computer.wait(), 0);
}

TEST(GetOrCompute, AFailureOrAnExceptionLeavesTheNameToTheNext) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  EXPECT_EQ(client.get_or_compute("a", [](Claim) { return Status(Code::kIo, "no"); }).code(),
            Code::kIo);
  EXPECT_THROW((void)client.get_or_compute(
                   "a", [](Claim) -> Result<View> { throw std::runtime_error("no"); }),
               std::runtime_error);
  EXPECT_EQ(client.get_or_compute("a", write_answer, {.group = "g"})->text(), "42");
  EXPECT_EQ(client.info("a")->group, "g");
}

TEST(GetOrCompute, AComputationThatAsksForItselfFailsAndDoesNotHang) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  const auto recursive = [&](Claim) { return client.get_or_compute("a", write_answer); };
  EXPECT_EQ(client.get_or_compute("a", recursive).code(), Code::kInvalidArgument);
}

// Its stack lies wherever the object does, which here is inside the thread's own.
class Fiber {
 public:
  explicit Fiber(std::function<void(Fiber&)> body) : body_(std::move(body)) {
    getcontext(&own_);
    own_.uc_stack = {.ss_sp = stack_.data(), .ss_flags = 0, .ss_size = stack_.size()};
    own_.uc_link = &resumer_;
    makecontext(&own_, [] { starting_->body_(*starting_); }, 0);
    starting_ = this;
    resume();
  }
  void resume() { swapcontext(&resumer_, &own_); }
  void suspend() { swapcontext(&own_, &resumer_); }

 private:
  static inline Fiber* starting_ = nullptr;
  std::function<void(Fiber&)> body_;
  ucontext_t own_{};
  ucontext_t resumer_{};
  alignas(64) std::array<std::byte, 256 * kKiB> stack_;
};

// A fiber's body, which is suspended halfway through its computation.
auto computing_slowly(const Client& client, std::string name, int& answered) {
  return [&client, name = std::move(name), &answered](Fiber& fiber) {
    const Result<View> view = client.get_or_compute(name, [&](Claim claim) {
      fiber.suspend();
      return write_answer(std::move(claim));
    });
    answered += view && view->text() == "42" ? 1 : 0;
  };
}

TEST(GetOrCompute, FibersMayEndTheirComputationsInAnyOrder) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  int answered = 0;
  Fiber first(computing_slowly(client, "a", answered));
  Fiber second(computing_slowly(client, "b", answered));
  Fiber same_name(computing_slowly(client, "a", answered));
  first.resume();
  EXPECT_EQ(client.get_or_compute("b", write_answer)->text(), "42");
  same_name.resume();
  std::thread([&] { second.resume(); }).join();
  EXPECT_EQ(answered, 3);
  EXPECT_EQ(client.report()->blocks, 2U);
}

TEST(GetOrCompute, AThreadWithASuspendedComputationWaitsForNoOther) {
  const TestStore store(kMiB);
  const Latch computing;
  const Latch may_ask;
  Child other([&] {
    const Client client = store.attach();
    EXPECT_OK(client.get_or_compute("b", [&](Claim claim) {
      computing.post();
      EXPECT_TRUE(may_ask.wait());
      EXPECT_OK(client.get_or_compute("a", write_answer));
      return write_answer(std::move(claim));
    }));
  });
  ASSERT_TRUE(computing.wait());
  const Client client = store.attach();
  int answered = 0;
  Fiber suspended(computing_slowly(client, "a", answered));
  may_ask.post();
  EXPECT_OK(client.get_or_compute("b", write_answer, {}, std::chrono::minutes(1)));
  suspended.resume();
  EXPECT_EQ(answered, 1);
  EXPECT_EQ(other.wait(), 0);
}

TEST(GetOrCompute, AComputationOnAFiberThatAsksForItselfFails) {
  const TestStore store(kMiB);
  const Client client = store.attach();
  Code outcome = Code::kOk;
  const Fiber fiber([&](Fiber&) {
    const auto recursive = [&](Claim) { return client.get_or_compute("a", write_answer); };
    outcome = client.get_or_compute("a", recursive).code();
  });
  EXPECT_EQ(outcome, Code::kInvalidArgument);
}

}  // namespace
}  // namespace spillway::testing
