// Loads rows into LMDB with a commit for each 1,000 and one sync, and prints the seconds.
// Usage: lmdb_load DIRECTORY ROWS ROW_SIZE plain|writemap
#include <lmdb.h>

#include "bench/peers/driver.hpp"

namespace spillway::bench {
namespace {

void require(int result) {
  if (result != MDB_SUCCESS) fail(Code::kIo, std::string("LMDB: ") + mdb_strerror(result));
}

// A failure ends the process, so nothing is unwound.
double load(const char* directory, BlockId rows, std::size_t row_size, bool writable_map) {
  MDB_env* env = nullptr;
  require(mdb_env_create(&env));
  require(mdb_env_set_mapsize(env, 64 * kGiB));
  require(mdb_env_open(env, directory, MDB_NOSYNC | (writable_map ? MDB_WRITEMAP : 0), 0600));
  Payload payload(row_size);
  const auto started = Clock::now();
  for (BlockId id = 0; id < rows;) {
    MDB_txn* txn = nullptr;
    MDB_dbi table = 0;
    require(mdb_txn_begin(env, nullptr, 0, &txn));
    require(mdb_dbi_open(txn, nullptr, 0, &table));
    for (const BlockId end = std::min(id + 1000, rows); id < end; ++id) {
      // Rising, which is LMDB's best order.
      std::string name = std::to_string(10'000'000'000'000'000'000U + id);
      MDB_val key{name.size(), name.data()};
      MDB_val value{row_size, const_cast<std::byte*>(payload.of(id, row_size).data())};
      require(mdb_put(txn, table, &key, &value, 0));
    }
    require(mdb_txn_commit(txn));
  }
  require(mdb_env_sync(env, 1));
  const double elapsed = seconds(Clock::now() - started);
  mdb_env_close(env);
  return elapsed;
}

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  namespace bench = spillway::bench;
  return bench::print_figure([&] {
    if (argc != 5)
      bench::fail(spillway::Code::kInvalidArgument, "arguments: DIRECTORY ROWS ROW_SIZE MODE");
    return bench::load(argv[1], static_cast<bench::BlockId>(std::stoul(argv[2])),
                       std::stoul(argv[3]), std::string(argv[4]) == "writemap");
  });
}
