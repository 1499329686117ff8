#include <lmdb.h>

#include <memory>

#include "bench/peers/driver.hpp"

namespace spillway::bench {
namespace {

void require(int result) {
  if (result != MDB_SUCCESS) fail(Code::kIo, std::string("LMDB: ") + mdb_strerror(result));
}

// A transaction for each operation, as each of Spillway's stands alone. A failure ends the
// process, so none is unwound.
class LmdbConnection {
 public:
  explicit LmdbConnection(const char* directory) {
    MDB_env* env = nullptr;
    require(mdb_env_create(&env));
    env_.reset(env);
    require(mdb_env_set_mapsize(env, kGiB));
    require(mdb_env_open(env, directory, MDB_WRITEMAP | MDB_NOSYNC | MDB_NOMETASYNC, 0600));
    MDB_txn* reader = nullptr;
    require(mdb_txn_begin(env, nullptr, MDB_RDONLY, &reader));
    reader_.reset(reader);
    require(mdb_dbi_open(reader, nullptr, 0, &table_));
    mdb_txn_reset(reader);
  }

  void put(BlockId id, std::span<const std::byte> bytes) {
    MDB_val value{bytes.size(), const_cast<std::byte*>(bytes.data())};
    write(id, [&](MDB_txn* txn, MDB_val* key) {
      return mdb_put(txn, table_, key, &value, MDB_NOOVERWRITE);
    });
  }

  // Renewing a transaction is LMDB's fastest way to begin one.
  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) {
    const Name name(id);
    MDB_val key = key_of(name);
    MDB_val value{};
    require(mdb_txn_renew(reader_.get()));
    require(mdb_get(reader_.get(), table_, &key, &value));
    visit(std::span(static_cast<const std::byte*>(value.mv_data), value.mv_size));
    mdb_txn_reset(reader_.get());
  }

  void remove(BlockId id) {
    write(id, [&](MDB_txn* txn, MDB_val* key) { return mdb_del(txn, table_, key, nullptr); });
  }

 private:
  static MDB_val key_of(const Name& name) {
    return {name.text().size(), const_cast<char*>(name.text().data())};
  }

  template <typename Change>
  void write(BlockId id, const Change& change) {
    const Name name(id);
    MDB_val key = key_of(name);
    MDB_txn* txn = nullptr;
    require(mdb_txn_begin(env_.get(), nullptr, 0, &txn));
    require(change(txn, &key));
    require(mdb_txn_commit(txn));
  }

  std::unique_ptr<MDB_env, void (*)(MDB_env*)> env_{nullptr, &mdb_env_close};
  std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> reader_{nullptr, &mdb_txn_abort};
  MDB_dbi table_ = 0;
};

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  return spillway::bench::drive_peer<spillway::bench::LmdbConnection>(argc, argv);
}
