#pragma once

#include <lmdb.h>
#include <unistd.h>

#include <filesystem>
#include <memory>

#include "bench/calls/timing.hpp"

namespace spillway::calls {

// LMDB at its fastest, in /dev/shm, with as many other keys as the store has and a transaction for
// each call. A failure ends the process, so none is unwound.
class LmdbPeer {
 public:
  explicit LmdbPeer(std::uint64_t blocks) {
    std::string directory = "/dev/shm/spillway-calls-lmdb-XXXXXX";
    if (::mkdtemp(directory.data()) == nullptr) require(errno);
    MDB_env* env = nullptr;
    int opened = mdb_env_create(&env);
    env_.reset(env);
    if (opened == 0) opened = mdb_env_set_mapsize(env, (256U << 20U) + 128 * blocks);
    if (opened == 0)
      opened =
          mdb_env_open(env, directory.c_str(), MDB_WRITEMAP | MDB_NOSYNC | MDB_NOMETASYNC, 0600);
    std::filesystem::remove_all(directory);  // It stays open, and no kill leaves it behind.
    require(opened);

    write([&](MDB_txn* txn) {
      require(mdb_dbi_open(txn, nullptr, 0, &table_));
      for (std::uint64_t i = 0; i < blocks; ++i) {
        const std::string name = "fill/" + std::to_string(i);
        MDB_val key = key_of(name);
        MDB_val value{sizeof i, &i};
        require(mdb_put(txn, table_, &key, &value, 0));
      }
    });
    MDB_txn* reader = nullptr;
    require(mdb_txn_begin(env, nullptr, MDB_RDONLY, &reader));
    reader_.reset(reader);
    mdb_txn_reset(reader);
  }

  void put(const std::string& name, std::span<const std::byte> bytes) {
    MDB_val key = key_of(name);
    MDB_val value{bytes.size(), const_cast<std::byte*>(bytes.data())};
    write([&](MDB_txn* txn) { require(mdb_put(txn, table_, &key, &value, 0)); });
  }

  void get(const std::string& name, bool exists) {
    MDB_val key = key_of(name);
    MDB_val value{};
    require(mdb_txn_renew(reader_.get()));
    const int found = mdb_get(reader_.get(), table_, &key, &value);
    if (exists || found != MDB_NOTFOUND) require(found);
    mdb_txn_reset(reader_.get());
  }

  void remove(const std::string& name) {
    MDB_val key = key_of(name);
    write([&](MDB_txn* txn) { require(mdb_del(txn, table_, &key, nullptr)); });
  }

 private:
  static void require(int result) {
    if (result != MDB_SUCCESS)
      throw std::runtime_error(std::string("LMDB: ") + mdb_strerror(result));
  }
  static MDB_val key_of(const std::string& name) {
    return {name.size(), const_cast<char*>(name.data())};
  }

  template <typename Change>
  void write(const Change& change) {
    MDB_txn* txn = nullptr;
    require(mdb_txn_begin(env_.get(), nullptr, 0, &txn));
    change(txn);
    require(mdb_txn_commit(txn));
  }

  std::unique_ptr<MDB_env, void (*)(MDB_env*)> env_{nullptr, &mdb_env_close};
  std::unique_ptr<MDB_txn, void (*)(MDB_txn*)> reader_{nullptr, &mdb_txn_abort};
  MDB_dbi table_ = 0;
};

}  // namespace spillway::calls
