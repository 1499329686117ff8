// The work of bench/workloads/random_reads.hpp on LMDB, with its figures as JSON.
// Usage: lmdb_reads DIRECTORY BLOCK_SIZE warm|cold|roomy SHRINK
#include <lmdb.h>

#include "bench/figures_json.hpp"

namespace spillway::bench {
namespace {

void require(int result) {
  if (result != MDB_SUCCESS) fail(Code::kIo, std::string("LMDB: ") + mdb_strerror(result));
}

// One transaction for all that a process does, which is LMDB's fastest way. It ends with the
// process. Readahead stays on, as without it a cold value takes a read for each page.
class Database {
 public:
  Database(const std::string& directory, unsigned flags) {
    MDB_env* env = nullptr;
    require(mdb_env_create(&env));
    require(mdb_env_set_mapsize(env, 16 * kGiB));
    require(mdb_env_open(env, directory.c_str(), flags, 0600));
    require(mdb_txn_begin(env, nullptr, flags & MDB_RDONLY, &txn_));
    require(mdb_dbi_open(txn_, nullptr, 0, &table_));
  }

  // In the order of the names, which fills the pages.
  void load(const RandomReads& work) {
    std::vector<BlockId> ids = shuffled_ids(work.blocks(), 0);
    std::ranges::sort(ids, [](BlockId a, BlockId b) { return Name(a).text() < Name(b).text(); });
    Payload payload = work.payload();
    for (const BlockId id : ids) {
      const Name name(id);
      MDB_val key = key_of(name);
      MDB_val value{work.block_size,
                    const_cast<std::byte*>(payload.of(id, work.block_size).data())};
      require(mdb_put(txn_, table_, &key, &value, MDB_APPEND));
    }
    require(mdb_txn_commit(txn_));
  }

  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) {
    const Name name(id);
    MDB_val key = key_of(name);
    MDB_val value{};
    require(mdb_get(txn_, table_, &key, &value));
    visit(std::span(static_cast<const std::byte*>(value.mv_data), value.mv_size));
  }

 private:
  static MDB_val key_of(const Name& name) {
    return {name.text().size(), const_cast<char*>(name.text().data())};
  }

  MDB_txn* txn_ = nullptr;
  MDB_dbi table_ = 0;
};

RandomReadTimes load_and_read(const std::string& directory, const RandomReads& work) {
  run_processes(1, [&](const Participant&) { Database(directory, 0).load(work); });
  return time_random_reads([&] { return Database(directory, MDB_RDONLY); }, work, {directory});
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  namespace bench = spillway::bench;
  try {
    if (argc != 5)
      bench::fail(spillway::Code::kInvalidArgument, "arguments: DIRECTORY BLOCK_SIZE CACHE SHRINK");
    const bench::RandomReads work{std::stoul(argv[2]), std::string(argv[3]) == "cold",
                                  std::stoul(argv[4]), std::string(argv[3]) == "roomy"};
    std::printf("{%s}\n", bench::figures_of(bench::load_and_read(argv[1], work)).c_str());
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
