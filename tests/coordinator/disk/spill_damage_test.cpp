#include "tests/support/fixture.hpp"

namespace spillway::testing {
namespace {

enum class Harm : std::uint8_t { kFlippedByte, kTruncated, kDeleted };

// A store whose one spill file, holding "victim", is harmed behind its back.
class DamagedSpillFile : public ::testing::TestWithParam<Harm> {
 protected:
  static constexpr std::uint64_t kSize = 3 * kMiB;

  void SetUp() override {
    ASSERT_OK(put_block(client_, "victim", kSize));
    ASSERT_OK(client_.create("pressure", 4 * kMiB, kInMemory));
    ASSERT_FALSE(client_.info("victim")->in_memory);
    const auto files = spill_files(store_.report().disk.directories[0]);
    ASSERT_EQ(files.size(), 1U);
    file_ = files[0];
    if (GetParam() == Harm::kFlippedByte) flip_byte(file_, kSize - 1000);
    if (GetParam() == Harm::kTruncated) fs::resize_file(file_, kSize - 1000);
    if (GetParam() == Harm::kDeleted) fs::remove(file_);
  }

  void expect_one_error_and_then_a_miss(const Status& first) {
    EXPECT_TRUE(fails_with(first, Code::kCorrupt, {"'victim'", file_, "computed again"}));
    EXPECT_TRUE(fails_with(client_.get("victim"), Code::kNotFound));
    const FailureReport counted = store_.report().failures.at(0);
    EXPECT_EQ(std::tie(counted.operation, counted.reason, counted.count),
              std::tuple("get", "corrupt", 1U));
    ASSERT_OK(put_block(client_, "victim", kSize));
    ASSERT_OK(client_.create("pressure", 4 * kMiB, kInMemory));
    EXPECT_TRUE(reads_back(client_, "victim", kSize));
  }

  TestStore store_{4 * kMiB};
  const Client client_ = store_.attach();
  fs::path file_;
};

std::string harm_name(const ::testing::TestParamInfo<Harm>& harm) {
  return Words{"flipped", "truncated", "deleted"}[harm.index];
}
INSTANTIATE_TEST_SUITE_P(, DamagedSpillFile,
                         ::testing::Values(Harm::kFlippedByte, Harm::kTruncated, Harm::kDeleted),
                         harm_name);

TEST_P(DamagedSpillFile, FailsOneGetAndThenMisses) {
  expect_one_error_and_then_a_miss(client_.get("victim").status());
}

TEST_P(DamagedSpillFile, FailsOneGetWithoutPromotionAfterARestart) {
  store_.kill_coordinator();
  store_.start_coordinator();
  expect_one_error_and_then_a_miss(client_.get("victim", {.promote = false}).status());
}

TEST_P(DamagedSpillFile, GivesAStreamNoWrongByte) {
  StreamReader reader = client_.open_stream("victim").value();
  std::vector<std::byte> piece(kSize / 8);
  Status read;
  for (std::uint64_t at = 0; read && at < kSize; at += piece.size()) {
    read = reader.read(piece).status();
    EXPECT_TRUE(!read || is_pattern(piece, seed_of("victim"), at));
  }
  expect_one_error_and_then_a_miss(read);
}

TEST_P(DamagedSpillFile, IsComputedAgainByGetOrCompute) {
  const Result<View> view = client_.get_or_compute("victim", [](Claim claim) {
    StreamWriter writer = claim.create_stream().value();
    EXPECT_OK(writer.write("afresh"));
    return writer.seal_to_view();
  });
  EXPECT_EQ(view->text(), "afresh");
}

TEST_P(DamagedSpillFile, IsNamedByCheckUntilItsBlockIsRemoved) {
  const CommandResult checked = run_spillway({"check", "--store", store_.name()});
  EXPECT_EQ(checked.status, 7);
  EXPECT_TRUE(says(checked.out, {"'victim'", file_, "damaged"}));
  EXPECT_OK(client_.remove("victim"));
}

TEST_P(DamagedSpillFile, SwallowsNoBlockThatIsSpilledAfterwards) {
  const Series later{"later", 8, kMiB};
  ASSERT_OK(later.put(client_));
  EXPECT_TRUE(later.read_back(client_));
  expect_one_error_and_then_a_miss(client_.get("victim").status());
}

}  // namespace
}  // namespace spillway::testing
