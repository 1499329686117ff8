#include "shm/report/printable.hpp"

#include <gtest/gtest.h>

namespace spillway::testing {
namespace {

TEST(Printable, LeavesOrdinaryTextAlone) {
  const std::string text = "données/猫 😀 %s%n <b> \"x\"";
  EXPECT_EQ(report::printable(text), text);
}

TEST(Printable, EscapesWhatWouldSteerATerminal) {
  EXPECT_EQ(report::printable(std::string("a\n\x1b[2J\x7f\0", 8)), "a\\n\\x1b[2J\\x7f\\x00");
  EXPECT_EQ(report::printable("\xc2\x9b"), "\\u009b");
  EXPECT_EQ(report::printable(std::string{'\xe2', '\x80', '\xae'}), "\\u202e");
}

TEST(Printable, EscapesEachByteThatIsNotUtf8) {
  EXPECT_EQ(report::printable("\xff\xc0\x80\xed\xa0\x80\xe2\x82"),
            "\\xff\\xc0\\x80\\xed\\xa0\\x80\\xe2\\x82");
}

}  // namespace
}  // namespace spillway::testing
