#include <cstring>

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

}  // namespace
}  // namespace spillway::testing
