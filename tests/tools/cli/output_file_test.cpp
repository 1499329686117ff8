#include "tools/cli/output_file.hpp"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

namespace fs = std::filesystem;

class OutputFiles : public CommandTest {
 protected:
  static Status write_whole(const std::string& path, const std::string& bytes) {
    tools::OutputFile output(path);
    if (Status opened = output.open(); !opened) return opened;
    if (Status written = output.write(bytes); !written) return written;
    return output.commit();
  }

  // Writes a part, and then dies of `signal`, or gives up if that is 0.
  static void abandon(const std::string& path, int signal) {
    Child writer([&] {
      tools::OutputFile output(path);
      ASSERT_OK(output.open());
      ASSERT_OK(output.write("part"));
      if (signal != 0) std::raise(signal);
    });
    EXPECT_EQ(writer.wait(), signal == 0 ? 0 : 128 + signal);
  }

  static struct stat facts_of(const std::string& path) {
    struct stat facts{};
    EXPECT_EQ(stat(path.c_str(), &facts), 0);
    return facts;
  }

  std::ptrdiff_t entries() const {
    return std::distance(fs::directory_iterator(files_.path()), fs::directory_iterator());
  }

  // Root may write anywhere.
  static void become_ordinary_user() {
    if (geteuid() == 0) {
      ASSERT_EQ(setuid(kOrdinaryUser), 0);
    }
  }

  static constexpr uid_t kOrdinaryUser = 65534;
};

TEST_F(OutputFiles, AnUnfinishedOneLeavesNoTrace) {
  write_file("old", "mine");
  fs::create_symlink("old", file("link"));
  fs::create_symlink("absent", file("dangling"));
  for (const int signal : {0, SIGTERM, SIGKILL}) {
    for (const char* name : {"old", "new", "link", "dangling"}) abandon(file(name), signal);
  }
  EXPECT_EQ(file_contents(file("old")), "mine");
  EXPECT_EQ(entries(), 3);
}

TEST_F(OutputFiles, AFileIsReplacedInOneStepAndKeepsItsModeAndOwner) {
  const std::string path = write_file("out", "longer than the new");
  fs::permissions(path, fs::perms(0751));
  if (geteuid() == 0) {
    ASSERT_EQ(chown(path.c_str(), kOrdinaryUser, kOrdinaryUser), 0);
  }
  const struct stat before = facts_of(path);
  std::ifstream reader(path);

  ASSERT_OK(write_whole(path, "new"));

  EXPECT_EQ(file_contents(path), "new");
  EXPECT_EQ(reader.get(), 'l');
  EXPECT_EQ(facts_of(path).st_mode, before.st_mode);
  EXPECT_EQ(facts_of(path).st_uid, before.st_uid);
  EXPECT_EQ(facts_of(path).st_gid, before.st_gid);
  EXPECT_EQ(entries(), 1);
}

TEST_F(OutputFiles, ANewOneFollowsTheUmask) {
  const mode_t before = umask(027);
  EXPECT_OK(write_whole(file("new"), "bytes"));
  umask(before);
  EXPECT_EQ(facts_of(file("new")).st_mode & ACCESSPERMS, 0640U);
}

TEST_F(OutputFiles, LinksStayLinks) {
  write_file("old", "longer than the new");
  fs::create_symlink("old", file("link"));
  ASSERT_OK(write_whole(file("link"), "soft"));
  EXPECT_EQ(file_contents(file("old")), "soft");

  fs::create_hard_link(file("old"), file("twin"));
  ASSERT_OK(write_whole(file("twin"), ""));
  EXPECT_EQ(fs::file_size(file("old")), 0U);

  fs::create_symlink("absent", file("dangling"));
  ASSERT_OK(write_whole(file("dangling"), "made"));
  EXPECT_EQ(file_contents(file("absent")), "made");
  EXPECT_EQ(entries(), 5);
}

TEST_F(OutputFiles, ExtendedAttributesStay) {
  const std::string path = write_file("out", "old");
  if (setxattr(path.c_str(), "user.note", "x", 1, 0) != 0) GTEST_SKIP() << "no user attributes";
  ASSERT_OK(write_whole(path, "new"));
  EXPECT_EQ(file_contents(path), "new");
  EXPECT_EQ(getxattr(path.c_str(), "user.note", nullptr, 0), 1);
}

TEST_F(OutputFiles, TheFilesOwnPermissionDecidesAndNotItsDirectorys) {
  fs::permissions(write_file("open", "old"), fs::perms(0666));
  fs::permissions(write_file("locked", "old"), fs::perms(0444));
  for (const int directory_mode : {0555, 0777}) {
    fs::permissions(files_.path(), fs::perms(directory_mode));
    const std::string before = file_contents(file("open"));
    Child user([&] {
      unsetenv("TMPDIR");
      become_ordinary_user();
      abandon(file("open"), SIGKILL);
      EXPECT_EQ(file_contents(file("open")), before);
      EXPECT_OK(write_whole(file("open"), before + "+"));
      EXPECT_EQ(write_whole(file("locked"), "new").code(), Code::kIo);
    });
    EXPECT_EQ(user.wait(), 0);
    EXPECT_EQ(file_contents(file("open")), before + "+");
  }
  EXPECT_EQ(file_contents(file("locked")), "old");
  EXPECT_EQ(facts_of(file("open")).st_uid, geteuid());
  EXPECT_EQ(entries(), 2);
}

TEST_F(OutputFiles, AFullDiskKeepsTheOldBytes) {
  if (!may_mount()) GTEST_SKIP() << "mounting needs privileges";
  Child mounted([&] {
    ASSERT_TRUE(mount_private_tmpfs(files_.path(), "size=1m"));
    write_file("old", "mine");
    fs::create_symlink("old", file("link"));
    fs::create_symlink("absent", file("dangling"));
    EXPECT_EQ(write_whole(file("old"), noise(2 * kMiB, 1)).code(), Code::kNoSpace);
    // The draft fits, but not its copy.
    EXPECT_EQ(write_whole(file("link"), noise(700 * kKiB, 1)).code(), Code::kNoSpace);
    EXPECT_EQ(write_whole(file("dangling"), noise(700 * kKiB, 1)).code(), Code::kNoSpace);
    EXPECT_EQ(file_contents(file("old")), "mine");
    EXPECT_EQ(entries(), 3);
  });
  EXPECT_EQ(mounted.wait(), 0);
}

TEST_F(OutputFiles, AMountPointIsWrittenInPlace) {
  if (!may_mount()) GTEST_SKIP() << "mounting needs privileges";
  Child mounted([&] {
    ASSERT_TRUE(mount_private_tmpfs(files_.path(), "size=1m"));
    const std::string source = write_file("source", "old");
    const std::string point = write_file("point", "");
    ASSERT_EQ(mount(source.c_str(), point.c_str(), nullptr, MS_BIND, nullptr), 0);
    EXPECT_OK(write_whole(point, "new"));
    EXPECT_EQ(file_contents(source), "new");
    EXPECT_EQ(entries(), 2);
  });
  EXPECT_EQ(mounted.wait(), 0);
}

TEST_F(OutputFiles, ANamedDraftThatAKillLeftGoesWithALaterOne) {
  if (!may_mount()) GTEST_SKIP() << "needs to mount";
  Child without_proc([&] {
    ASSERT_TRUE(mount_private_tmpfs("/proc", "size=1m"));
    write_file(".spillway-notes", "mine");
    abandon(file("killed"), SIGKILL);
    tools::OutputFile slow(file("slow"));
    ASSERT_OK(slow.open());
    ASSERT_OK(write_whole(file("whole"), "bytes"));
    EXPECT_EQ(entries(), 4);

    for (const fs::directory_entry& entry : fs::directory_iterator(files_.path()))
      fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(2));
    ASSERT_OK(write_whole(file("whole"), "bytes"));
    EXPECT_OK(slow.commit());
    EXPECT_EQ(entries(), 3);
  });
  EXPECT_EQ(without_proc.wait(), 0);
}

TEST_F(OutputFiles, ADraftThatNeedsANameIsRemovedToo) {
  if (!may_mount()) GTEST_SKIP() << "mounting needs privileges";
  write_file("out", "mine");
  Child without_proc([&] {
    ASSERT_TRUE(mount_private_tmpfs("/proc", "size=1m"));
    for (const int signal : {0, SIGTERM}) abandon(file("out"), signal);
    EXPECT_EQ(file_contents(file("out")), "mine");
    EXPECT_OK(write_whole(file("out"), "new"));
  });
  EXPECT_EQ(without_proc.wait(), 0);
  EXPECT_EQ(file_contents(file("out")), "new");
  EXPECT_EQ(entries(), 1);
}

}  // namespace
}  // namespace spillway::testing
