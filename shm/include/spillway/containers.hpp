#pragma once

#include "spillway/export.hpp"

#ifndef __cpp_exceptions
#include "Spillway's containers and user memory need exceptions: compile without -fno-exceptions"
#endif

#include <algorithm>
#include <boost/container/map.hpp>
#include <boost/container/scoped_allocator.hpp>
#include <boost/container/string.hpp>
#include <boost/container/vector.hpp>
#include <boost/interprocess/allocators/allocator.hpp>
#include <boost/interprocess/indexes/null_index.hpp>
#include <boost/interprocess/mem_algo/rbtree_best_fit.hpp>
#include <boost/interprocess/segment_manager.hpp>
#include <boost/interprocess/sync/mutex_family.hpp>
#include <boost/version.hpp>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>

#include "spillway/typed.hpp"

// Containers that hold offsets instead of pointers, so that they read the same at any address.
// Needs Boost's headers, and none of its libraries.
namespace spillway {

namespace detail {

// It has no lock: a block has one writer, and user memory has a lock that survives a kill.
using SegmentManager = boost::interprocess::segment_manager<
    char, boost::interprocess::rbtree_best_fit<boost::interprocess::null_mutex_family>,
    boost::interprocess::null_index>;

// Lets a reader look up a String key by plain text, since it cannot allocate a String.
struct KeyLess {
  using is_transparent = void;

  template <typename A, typename B>
  bool operator()(const A& left, const B& right) const {
    return comparable(left) < comparable(right);
  }

  template <typename T>
  static decltype(auto) comparable(const T& key) {
    if constexpr (requires { key.c_str(); }) {
      return std::string_view(key.data(), key.size());
    } else {
      return key;
    }
  }
};

// An arena starts with its tag, and its manager follows. A finished block has no use for that tag,
// and has this in its place, by which an allocator knows that its memory is read-only.
inline constexpr std::size_t kManagerOffset = 16;
inline constexpr TypeTag kSealedArena = 1;

inline void require_writable(const SegmentManager* manager) {
  const std::byte* arena = reinterpret_cast<const std::byte*>(manager) - kManagerOffset;
  if (*reinterpret_cast<const TypeTag*>(arena) != kSealedArena) return;
  throw_error({Code::kInvalidArgument,
               "cannot copy a container out of a sealed block, as the copy would allocate there; "
               "take a reference, or copy its elements into a standard container"});
}

template <typename T>
using ScopedAllocator =
    boost::container::scoped_allocator_adaptor<boost::interprocess::allocator<T, SegmentManager>>;

}  // namespace detail

// Fits any Boost.Container container, and passes itself on to the containers nested in it.
// Elements may be aligned to at most 16 bytes.
//
// Not an alias, because Boost declares its adaptor differently for g++ and for clang, which would
// give one container two type tags.
template <typename T = std::byte>
class Allocator : public detail::ScopedAllocator<T> {
 public:
  template <typename U>
  struct rebind {
    using other = Allocator<U>;
  };

  explicit Allocator(detail::SegmentManager* manager) : detail::ScopedAllocator<T>(manager) {}
  template <typename U>
  Allocator(const boost::interprocess::allocator<U, detail::SegmentManager>& other)
      : Allocator(other.get_segment_manager()) {}

  // The ways in which Boost's containers ask for memory.
  auto allocate(std::size_t count) { return writable().allocate(count); }
  auto allocate_one() { return writable().allocate_one(); }
  template <typename Chain>
  void allocate_individual(std::size_t count, Chain& chain) {
    writable().allocate_individual(count, chain);
  }
  template <typename... Args>
  auto allocation_command(Args&&... args) {
    return writable().allocation_command(std::forward<Args>(args)...);
  }

 private:
  detail::ScopedAllocator<T>& writable() {
    detail::require_writable(this->get_segment_manager());
    return *this;
  }
};

using String = boost::container::basic_string<char, std::char_traits<char>, Allocator<char>>;
template <typename T>
using Vector = boost::container::vector<T, Allocator<T>>;
template <typename Key, typename T>
using Map = boost::container::map<Key, T, detail::KeyLess, Allocator<std::pair<const Key, T>>>;

namespace detail {

// Constructs a T from `args`, followed by an allocator if it takes one.
template <typename T, typename... Args>
T* construct_in(SegmentManager& manager, Args&&... args) {
  static_assert(!std::is_polymorphic_v<T>, "a virtual table is at another address in each process");
  static_assert(alignof(T) <= 16, "the allocator aligns to 16 bytes");
  const Allocator<> allocator(&manager);
  void* place = manager.allocate(sizeof(T));
  try {
    // An aggregate would take the allocator for the value of its first field.
    if constexpr (!std::is_aggregate_v<T> && std::is_constructible_v<T, Args..., Allocator<>>) {
      return ::new (place) T(std::forward<Args>(args)..., allocator);
    } else if constexpr (std::is_aggregate_v<T>) {
      return ::new (place) T{std::forward<Args>(args)...};
    } else {
      return ::new (place) T(std::forward<Args>(args)...);
    }
  } catch (...) {
    manager.deallocate(place);
    throw;
  }
}

// The first bytes of a block or of user memory; the manager hands out the rest. Boost's version is
// part of the type, and so of its tag, because Boost does not promise to keep its layouts.
template <typename Root, int kBoostVersion = BOOST_VERSION>
struct Arena {
  static constexpr std::size_t kLeastSize = 256;

  // Throws as an allocation does if `bytes` are too few.
  static Arena& format(std::span<std::byte> bytes) {
    if (bytes.size() < kLeastSize) throw boost::interprocess::bad_alloc();
    auto* arena = ::new (bytes.data()) Arena;
    ::new (bytes.data() + kManagerOffset) SegmentManager(bytes.size() - kManagerOffset);
    arena->root = construct_in<Root>(arena->manager());
    return *arena;
  }

  SegmentManager& manager() {
    return *reinterpret_cast<SegmentManager*>(reinterpret_cast<std::byte*>(this) + kManagerOffset);
  }

  // Gives up the free space at the end, and returns the size that is left.
  std::size_t shrink_to_fit() {
    manager().shrink_to_fit();
    return kManagerOffset + manager().get_size();
  }

  TypeTag tag = type_tag<Arena>();
  boost::interprocess::offset_ptr<Root> root;
};

// Returns what `work` does or, if its arena fills up, what `when_full` does.
template <typename Work, typename WhenFull>
std::invoke_result_t<Work> unless_full(Work&& work, WhenFull&& when_full) {
  try {
    return work();
  } catch (const boost::interprocess::bad_alloc&) {
    return when_full();
  } catch (const boost::container::length_error_t&) {  // One request exceeds the whole arena.
    return when_full();
  }
}

template <typename T, typename Fill>
Status build_in(Writer& writer, Fill& fill) {
  const auto build = [&] {
    auto& arena = Arena<T>::format(writer.bytes());
    fill(*arena.root);
    arena.tag = kSealedArena;
    return writer.shrink(arena.shrink_to_fit());
  };
  return unless_full(build, [&] {
    return Status(Code::kNoMemory, "the object outgrew its capacity of " +
                                       format_size(writer.bytes().size()) +
                                       "; give it more, since what it does not use is returned");
  });
}

}  // namespace detail

// A View of an object that put_object() built. Copying a container out of it throws Error, as the
// copy would allocate inside the block. Copy the elements into a standard container.
template <typename T>
class [[nodiscard]] ObjectView {
 public:
  // Takes what a get or get_or_compute returned. Fails as that did, or with kWrongType.
  static Result<ObjectView> from(Result<View> block) {
    if (!block) return block.status();
    const TypeTag wanted = type_tag<detail::Arena<T>>();
    if (block->type() != wanted) return detail::wrong_type("the block", block->type(), wanted);
    return ObjectView(*std::move(block));
  }

  const T& operator*() const {
    return *reinterpret_cast<const detail::Arena<T>*>(view_.bytes().data())->root;
  }
  const T* operator->() const { return &**this; }
  bool in_shared_memory() const { return view_.in_shared_memory(); }

 private:
  explicit ObjectView(View view) : view_(std::move(view)) {}

  View view_;
};

// Constructs a T in a block of `capacity` bytes, lets `fill` change it, returns the unused end to
// the pool and seals. T is a container above, or a type made of them and of records whose
// constructor takes an Allocator<>. Its destructor never runs. Fails as Client::create() does, or
// with kNoMemory if the object outgrows `capacity`. If `fill` throws, the block is aborted.
template <typename T, std::invocable<T&> Fill>
Status put_object(const Client& client, std::string_view name, std::uint64_t capacity, Fill fill,
                  PutOptions options = {}) {
  options.type = type_tag<detail::Arena<T>>();
  auto writer = client.create(name, capacity, options);
  if (!writer) return writer.status();
  const Status built = detail::build_in<T>(*writer, fill);
  return built ? writer->seal() : built;
}

// The same inside Client::get_or_compute(), which wants the view.
template <typename T, std::invocable<T&> Fill>
Result<View> put_object(Claim claim, std::uint64_t capacity, Fill fill) {
  auto writer = claim.create(capacity, type_tag<detail::Arena<T>>());
  if (!writer) return writer.status();
  if (const Status built = detail::build_in<T>(*writer, fill); !built) return built;
  return writer->seal_to_view();
}

template <typename T>
Result<ObjectView<T>> get_object(const Client& client, std::string_view name,
                                 const GetOptions& options = {}) {
  return ObjectView<T>::from(client.get(name, options));
}

}  // namespace spillway
