// A catalog that lacks what was saved is refused, and nothing is deleted unasked.
#include <fstream>

#include "tests/coordinator/persist/fixture.hpp"

namespace spillway::testing {
namespace {

class LostCommits : public Persistent {
 protected:
  static constexpr int kCommits = 4;
  static constexpr std::array kCopies{"/catalog.0", "/catalog.1"};

  // Leaves a stopped store, and its catalog as it was after each commit.
  void SetUp() override {
    const Client client = reopen();
    for (int i = 0; i < kCommits; ++i) {
      ASSERT_OK(put_named(client, std::to_string(i), 100'000));
      ASSERT_OK(client.flush());
      catalogs_.push_back(file_contents(data_directory_ + kCopies[0]));
    }
    store_.reset();
    whole_ = file_contents(data_directory_ + kCopies[0]);
    payloads_ = payloads();
  }

  void set_catalog(const std::string& bytes) const {
    for (const char* copy : kCopies) std::ofstream(data_directory_ + copy) << bytes;
  }
  std::string payloads() const {
    std::string all;
    for (const fs::path& file : spill_files(data_directory_)) all += file_contents(file);
    return all;
  }
  AssertionResult is_refused_and_untouched() const {
    const std::string reason = refusal(config_);
    if (reason.find("catalog") == std::string::npos) return ::testing::AssertionFailure() << reason;
    return ::testing::AssertionResult(payloads() == payloads_) << "the spill files have changed";
  }
  AssertionResult reopens_with(int blocks) {
    const Client client = reopen();
    for (int i = 0; i < blocks; ++i) {
      if (auto has = has_named(client, std::to_string(i), 100'000); !has) return has;
    }
    return ::testing::AssertionResult(std::ssize(*client.list()) == blocks) << "there are more";
  }

  std::vector<std::string> catalogs_;
  std::string whole_;
  std::string payloads_;
};

TEST_F(LostCommits, WhereverBothCopiesAreCut) {
  for (std::size_t page = 0; page < whole_.size(); page += 4096) {
    for (const std::size_t length : {page, page + 33}) {
      set_catalog(whole_.substr(0, length));
      ASSERT_TRUE(is_refused_and_untouched()) << length;
    }
  }
  for (const char* copy : kCopies) fs::remove(data_directory_ + copy);
  ASSERT_TRUE(is_refused_and_untouched());
  std::ofstream(data_directory_ + kCopies[1]) << whole_;
  EXPECT_TRUE(reopens_with(kCommits));
}

TEST_F(LostCommits, WhereverASectionOfRecordsIsDamagedInBoth) {
  for (const std::string& until_then : catalogs_) {
    std::string damaged = whole_;
    set_catalog(damaged.replace(until_then.size() - 4096, 4096, 4096, '\0'));
    ASSERT_TRUE(is_refused_and_untouched()) << until_then.size();
  }
}

TEST_F(LostCommits, AnOlderCatalogOpensOnlyWhenItIsAskedFor) {
  set_catalog(catalogs_[1]);
  ASSERT_TRUE(is_refused_and_untouched());
  ASSERT_THAT(refusal(config_), HasSubstr("`echo 0 > committed`"));
  std::ofstream(data_directory_ + "/committed") << "0\n";
  EXPECT_TRUE(reopens_with(2));
  store_.reset();
  set_catalog(catalogs_[0]);
  EXPECT_THAT(refusal(config_), HasSubstr("lacks changes"));
}

TEST_F(LostCommits, WithNoNoteOfTheLastCommitACutInTheFirstSectionsIsStillSeen) {
  fs::remove(data_directory_ + "/committed");
  set_catalog(whole_.substr(0, 4096));
  ASSERT_TRUE(is_refused_and_untouched());
  set_catalog(whole_);
  EXPECT_TRUE(reopens_with(kCommits));
}

TEST_F(LostCommits, ACatalogThatIsCutInUseFailsTheFlushAndIsMadeAnewFromTheSegment) {
  const Client client = reopen();
  for (const char* copy : kCopies)
    fs::resize_file(data_directory_ + copy, fs::file_size(data_directory_ + copy) - 4096);
  EXPECT_THAT(client.flush().message(), HasSubstr("kill the coordinator and serve again"));
  store_->kill_coordinator();
  store_->start_coordinator();
  EXPECT_TRUE(reopens_with(kCommits));
}

}  // namespace
}  // namespace spillway::testing
