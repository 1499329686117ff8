#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>

#include "spillway/containers.hpp"

namespace spillway {

// Named objects that workers change in place, outside the ledger: never evicted, never spilled.
// They are records, or the containers of containers.hpp. Needs Boost's headers. Thread-safe.
//
// One lock covers all of them, and callbacks run under it: keep them short, do not call UserMemory
// from one, and let no reference or container escape. Any call can fail with kTimedOut, with
// kNoMemory if user memory is full or the store has none, and with kOwnerDied from the moment that
// a process dies inside an update() or remove() until reset(). Other exceptions of a callback pass
// through, and in either case what it had changed stays changed.
class UserMemory {
  // A Status if the callback returns nothing or a Status, else a Result of what it returns.
  template <typename Use, typename T, typename R = std::decay_t<std::invoke_result_t<Use&, T&>>>
  using Outcome =
      std::conditional_t<std::is_void_v<R> || std::is_same_v<R, Status>, Status, Result<R>>;

 public:
  explicit UserMemory(Client client) : client_(std::move(client)) {}

  // Calls `change` on the object, first constructing it from `args` if there is none.
  // Fails with kWrongType.
  template <typename T, std::invocable<T&> Change, typename... Args>
  Outcome<Change, T> update(std::string_view name, Change change, Args&&... args) const {
    return locked(name, [&](Arena& arena) -> Outcome<Change, T> {
      if (!arena.root->contains(name)) add<T>(arena, name, std::forward<Args>(args)...);
      return call<T>(arena, name, change);
    });
  }

  // Calls `look` on the object. Fails with kNotFound or kWrongType.
  template <typename T, std::invocable<const T&> Look>
  Outcome<Look, const T> read(std::string_view name, Look look) const {
    const auto work = [&](Arena& arena) { return call<const T>(arena, name, look); };
    return locked(name, work, /*read_only=*/true);
  }

  // Destroys the object. Fails with kNotFound or kWrongType.
  template <typename T>
  Status remove(std::string_view name) const {
    return locked(name, [&](Arena& arena) {
      const auto destroy = [&](T& object) {
        std::destroy_at(&object);
        arena.manager().deallocate(&object);
        arena.root->erase(arena.root->find(name));
      };
      return call<T>(arena, name, destroy);
    });
  }

  // Discards every object, running no destructor, and ends kOwnerDied.
  Status reset() const { return client_.lock_user_memory(true).status(); }

 private:
  struct Entry {
    TypeTag type = kRawBytes;
    boost::interprocess::offset_ptr<void> object;
  };
  using Arena = detail::Arena<Map<String, Entry>>;

  template <typename Work>
  std::invoke_result_t<Work, Arena&> locked(std::string_view name, Work work,
                                            bool read_only = false) const {
    if (name.empty() || name.size() > kMaxNameLength) {
      return Status(Code::kInvalidArgument, "an object's name must have 1 to 255 bytes, not " +
                                                std::to_string(name.size()));
    }
    auto lock = client_.lock_user_memory(false);
    if (!lock) return lock.status();
    const auto format_and_work = [&]() -> std::invoke_result_t<Work, Arena&> {
      if (!lock->formatted()) {
        Arena::format(lock->bytes());
        lock->mark_formatted();
      }
      if (read_only) lock->mark_read_only();
      auto& arena = *reinterpret_cast<Arena*>(lock->bytes().data());
      if (arena.tag == type_tag<Arena>()) return work(arena);
      return Status(Code::kIncompatible,
                    "user memory was laid out by a program built with another version of Boost "
                    "than " BOOST_LIB_VERSION "; build all workers with one, or reset it");
    };
    return detail::unless_full(format_and_work, [&] {
      return Status(Code::kNoMemory, "user memory of " + format_size(lock->bytes().size()) +
                                         " has no room for '" + std::string(name) +
                                         "'; remove objects, raise --on-heap or lower --fraction");
    });
  }

  template <typename T, typename... Args>
  static void add(Arena& arena, std::string_view name, Args&&... args) {
    const auto added = arena.root->emplace(
        std::piecewise_construct, std::forward_as_tuple(name.data(), name.size()), std::tuple());
    try {
      T* object = detail::construct_in<T>(arena.manager(), std::forward<Args>(args)...);
      added.first->second = {type_tag<T>(), object};
    } catch (...) {
      arena.root->erase(added.first);
      throw;
    }
  }

  template <typename T, typename Use>
  static Outcome<Use, T> call(Arena& arena, std::string_view name, Use& use) {
    const auto found = arena.root->find(name);
    if (found == arena.root->end()) {
      return Status(Code::kNotFound, "user memory has no object '" + std::string(name) + "'");
    }
    const Entry& entry = found->second;
    if (entry.type != type_tag<T>()) {
      return detail::wrong_type("object '" + std::string(name) + "'", entry.type, type_tag<T>());
    }
    T& object = *static_cast<T*>(entry.object.get());
    if constexpr (std::is_void_v<std::invoke_result_t<Use&, T&>>) {
      use(object);
      return {};
    } else {
      return use(object);
    }
  }

  Client client_;
};

}  // namespace spillway
