#include "tools/settings/settings.hpp"

#include "tests/tools/fixture.hpp"

namespace spillway::testing {
namespace {

using Variables = std::map<std::string, std::string>;

Result<settings::Settings> settings_from(std::string_view conf, const settings::Flags& flags = {},
                                         const Variables& variables = {}) {
  const auto environment = [&](const std::string& name) -> std::optional<std::string> {
    if (!variables.contains(name)) return std::nullopt;
    return variables.at(name);
  };
  return settings::resolve(flags, environment, "my.conf", conf);
}

alloc::MemorySettings memory_from(std::string_view conf, const settings::Flags& flags = {},
                                  const Variables& variables = {}) {
  return settings_from(conf, flags, variables)->config.memory.value();
}

std::string as_utf16(std::u16string_view text, bool little_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    bytes += static_cast<char>(little_endian ? unit : unit >> 8);
    bytes += static_cast<char>(little_endian ? unit >> 8 : unit);
  }
  return bytes;
}

TEST(Settings, WhatNobodySetsStaysUnsetSoThatAStoreCanBeAdopted) {
  const auto read = settings_from("spark.master local", {}, {{"SPILLWAY_MEMORY", ""}});
  EXPECT_FALSE(read->config.memory);
  EXPECT_FALSE(read->config.max_blocks);
  EXPECT_TRUE(read->config.spill_directories.empty());
}

TEST(Settings, GivingOneSizeMakesTheOtherZero) {
  EXPECT_EQ(memory_from("", {{"--on-heap", {"2g"}}}).off_heap, 0U);
  EXPECT_EQ(memory_from("", {{"--off-heap", {"2g"}}}).on_heap, 0U);
  EXPECT_EQ(memory_from("", {{"--off-heap", {"0"}}}).on_heap, kGiB);
  EXPECT_EQ(memory_from("", {{"--fraction", {"0.5"}}}).off_heap, 512 * kMiB);
  EXPECT_THAT(settings_from("spark.memory.offHeap.size 1g")->warnings.at(0),
              HasSubstr("no on-heap pool"));
}

TEST(Settings, FlagsBeatVariablesWhichBeatTheFile) {
  const auto memory = memory_from(
      "spark.executor.memory nonsense\nspark.memory.fraction 0.1\nspark.memory.storageFraction 0.2",
      {{"--on-heap", {"3g"}}}, {{"SPILLWAY_ON_HEAP", "2g"}, {"SPILLWAY_FRACTION", "0.7"}});
  EXPECT_EQ(memory.on_heap, 3 * kGiB);
  EXPECT_EQ(memory.fraction, 0.7);
  EXPECT_EQ(memory.storage_fraction, 0.2);
  EXPECT_EQ(settings_from("spark.local.dir /a", {{"--spill-dir", {"/b,/c", "/d"}}})
                ->config.spill_directories,
            (Words{"/b", "/c", "/d"}));
  EXPECT_EQ(settings_from("spark.local.dir /a", {}, {{"SPARK_LOCAL_DIRS", "/e"}})
                ->config.spill_directories,
            Words{"/e"});
}

TEST(Settings, MemoryAndSparksSizingOverruleEachOtherButDoNotMix) {
  const auto plain = memory_from("spark.executor.memory 2g\nspark.memory.offHeap.size 1g",
                                 {{"--memory", {"64m"}}});
  EXPECT_EQ(alloc::carve_up(plain)->pool(Pool::kOnHeap).unified, 64 * kMiB);
  EXPECT_EQ(plain.off_heap, 0U);
  EXPECT_EQ(memory_from("", {{"--on-heap", {"1g"}}}, {{"SPILLWAY_MEMORY", "64m"}}).fraction, 0.6);
  EXPECT_THAT(settings_from("", {{"--reserved", {"0"}}}, {{"SPILLWAY_MEMORY", "64m"}}).message(),
              HasSubstr("$SPILLWAY_MEMORY cannot be combined with --reserved"));
}

TEST(Settings, EveryKeyThatWeReadApplies) {
  const auto read = settings_from(R"(
    spark.testing.memory 33554432
    spark.executor.memory 2g
    spark.testing.reservedMemory 4096
    spark.storage.unrollMemoryThreshold 65536
    spark.storage.unrollMemoryGrowthFactor 2
    spark.storage.unrollMemoryCheckPeriod 16
    spark.local.dir /mnt/a, /mnt/b
    spark.diskStore.subDirectories 8
    spark.rdd.compress TRUE
    spillway.max-workers 9
    spillway.io Threads
    spillway.spill-mode buffered
    spillway.spill-limit 1t
    spillway.share-with analysts)");
  ASSERT_OK(read);
  const coordinator::StoreConfig& config = read->config;
  EXPECT_EQ(config.memory->on_heap, 32 * kMiB);
  EXPECT_EQ(config.memory->reserved, 4096U);
  EXPECT_EQ(config.unroll_threshold.value(), 65536U);
  EXPECT_EQ(config.unroll_growth.value(), 2);
  EXPECT_EQ(config.spill_directories, (Words{"/mnt/a", "/mnt/b"}));
  EXPECT_EQ(config.spill.sub_directories, 8U);
  EXPECT_TRUE(config.spill.compress);
  EXPECT_EQ(config.max_workers.value(), 9U);
  EXPECT_TRUE(config.spill.backend == iouring::Backend::kThreads);
  EXPECT_TRUE(config.spill.mode == iouring::SpillMode::kBuffered);
  EXPECT_EQ(config.spill.limit, 1024 * kGiB);
  EXPECT_EQ(config.share_with.value(), "analysts");
}

TEST(Settings, WhenFullComesFromAnySourceAndIsOtherwiseLeftUnset) {
  const auto evicts = [](const Result<settings::Settings>& read) {
    return read->config.evict_when_full;
  };
  EXPECT_EQ(evicts(settings_from("")), std::nullopt);
  EXPECT_EQ(evicts(settings_from("spillway.when-full Evict")), true);
  EXPECT_EQ(
      evicts(settings_from("spillway.when-full evict", {}, {{"SPILLWAY_WHEN_FULL", "refuse"}})),
      false);
  EXPECT_THAT(settings_from("", {{"--when-full", {"drop"}}}).message(),
              HasSubstr("refuse or evict"));
}

TEST(Settings, HowAFileWasSavedChangesNothing) {
  const Words files = {"spark.executor.memory 2g",
                       "\xef\xbb\xbfspark.executor.memory=2g\r\n",
                       "# caf\xe9\r! too \\\r  spark.executor.memory\t:\t2 GB  \r",
                       "spark.executor.memory\u00a0= 2048m\u00a0\n",
                       "spark.executor.memory 1g\nspark.executor.\\\n    memory \\u0032\\g\n",
                       "spark.executor.memory 2097999k",
                       "spark.n 2\nspark.executor.memory ${spark.n}${env:UNIT}",
                       as_utf16(u"\ufeffspark.executor.memory 2g\r\n", true),
                       as_utf16(u"\ufeffspark.executor.memory 2g\r\n", false)};
  for (const std::string& conf : files) {
    EXPECT_EQ(memory_from(conf, {}, {{"UNIT", "g"}}).on_heap, 2 * kGiB) << conf;
  }
  EXPECT_EQ(
      settings_from(as_utf16(u"\ufeffspark.local.dir /é猫😀", true))->config.spill_directories,
      Words{"/é猫😀"});
}

TEST(Settings, EscapesMayPairUpAndBrokenUtf16SpoilsOnlyItself) {
  const auto directories = [](const std::string& conf) {
    return settings_from(conf)->config.spill_directories;
  };
  EXPECT_EQ(directories(R"(spark.local.dir /\u00e9\ud83d\ude00\\u0041\u41)"),
            Words{R"(/é😀\u0041u41)"});
  EXPECT_EQ(directories(R"(spark.local.dir /\ude00a\ud83d)"), Words{"/\ufffda\ufffd"});
  for (const bool little_endian : {true, false}) {
    const std::string conf = as_utf16(u"\ufeff# \xd83d\nspark.local.dir /a", little_endian);
    EXPECT_EQ(directories(conf), Words{"/a"});
    EXPECT_EQ(directories(conf + "\n"), Words{"/a"});  // Half a unit, as `echo >>` leaves.
  }
}

TEST(Settings, AMistakeGetsItsFileLineAndLikelyFix) {
  const std::pair<std::string, std::string> fixes[] = {
      {"spark.executor.memory 1024", "1024m"},
      {"spark.executor.memory 100m", "at least 450.0 MiB"},
      {"spark.executor.memroy 2g", "did you mean spark.executor.memory?"},
      {"spark.memory.offheap.size 2g", "did you mean spark.memory.offHeap.size?"},
      {"memory.storage_fraction 0.2", "did you mean spark.memory.storageFraction?"},
      {"spark.local.dirs /mnt", "did you mean spark.local.dir?"},
      {"--conf spark.executor.memory=2g", "leave out '--conf'"},
      {"spillway.colour blue", "store flag"},
      {"spark.memory.fraction 0,6", "comma"},
      {"spark.memory.fraction 60", "at most 1"},
      {"spark.memory.offHeap.size 512", "512m"},
      {"spark.memory.offHeap.enabled true", "needs a size"},
      {"spark.memory.offHeap.enabled true\nspark.memory.offHeap.size 0", "needs a size"},
      {"spark.rdd.compress maybe", "true or false"},
      {"spark.local.dir \"/mnt\"", "quotes"},
      {"spark.local.dir /mnt # fast", "line of its own"},
      {"spark.local.dir ${spark.local.dir}", "circle"},
      {"spark.local.dir ${spark.root}", "not set"}};
  for (const auto& [line, fix] : fixes) {
    const auto read = settings_from("# Memory\r\n\r\n" + line);
    EXPECT_TRUE(read.code() == Code::kInvalidArgument) << line;
    EXPECT_THAT(read.message(), AllOf(HasSubstr("my.conf:3: "), HasSubstr(fix)));
  }
}

TEST(Settings, AnOffHeapSizeThatSparkWouldNotUseIsWarnedOf) {
  const std::string conf = "spark.executor.memory 1g\nspark.memory.offHeap.size 28g\n";
  const std::string disabled = conf + "spark.memory.offHeap.enabled False";
  EXPECT_THAT(settings_from(disabled)->warnings.at(0),
              AllOf(HasSubstr("my.conf:3: spark.memory.offHeap.enabled"), HasSubstr("28.0 GiB")));
  EXPECT_TRUE(settings_from(disabled, {{"--off-heap", {"0"}}})->warnings.empty());
  EXPECT_TRUE(settings_from(conf + "spark.memory.offHeap.enabled true")->warnings.empty());
}

TEST(Settings, SparkLocalDirsCountsBesideAnySparkKeyAndOursBeatsIt) {
  const auto directories = [](const char* conf) {
    return settings_from(conf, {}, {{"SPARK_LOCAL_DIRS", "/a,/b"}})->config.spill_directories;
  };
  EXPECT_EQ(directories("spark.local.ip 127.0.0.1"), (Words{"/a", "/b"}));
  EXPECT_EQ(directories("spark.master local\nspillway.spill-dir /c"), Words{"/c"});
  EXPECT_EQ(directories("spillway.memory 1g"), Words{});
}

TEST(Settings, OtherSparkKeysAreIgnoredAndForeignOnesWarnedOf) {
  const auto read = settings_from(
      "spark.driver.memory 5g\nspark.executor.memoryOverhead x\nspark.jars ${nowhere}\nlog4j.x 1");
  EXPECT_FALSE(read->config.memory);
  ASSERT_EQ(read->warnings.size(), 2U);
  EXPECT_THAT(read->warnings[0], HasSubstr("my.conf:4: ignoring 'log4j.x'"));
  EXPECT_THAT(read->warnings[1], HasSubstr("my.conf has no key that Spillway reads"));
}

}  // namespace
}  // namespace spillway::testing
