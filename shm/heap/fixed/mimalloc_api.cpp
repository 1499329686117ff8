#include "shm/heap/fixed/mimalloc_api.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <string>

namespace spillway::heap {
namespace {

template <typename Function>
bool find_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  return function != nullptr;
}

void* open_mimalloc() {
  const char* chosen = ::secure_getenv("SPILLWAY_MIMALLOC");
  if (chosen != nullptr && *chosen != '\0') return ::dlopen(chosen, RTLD_NOW | RTLD_LOCAL);
  for (const char* name : {SPILLWAY_MIMALLOC_PATH, "libmimalloc.so.3", "libmimalloc.so.2"}) {
    if (void* library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

Status cannot_load() {
  const char* cause = ::dlerror();
  return {Code::kIo, "cannot load mimalloc for a task heap of fixed size: " +
                         std::string(cause != nullptr ? cause : "a function is missing") +
                         "; install mimalloc 2.0.9 or later, or set SPILLWAY_MIMALLOC to its path"};
}

}  // namespace

template <typename Id>
bool Mimalloc::ArenaCalls<Id>::load(void* library) {
  find_symbol(library, "mi_heap_new_ex", new_ex);
  return find_symbol(library, "mi_manage_os_memory_ex", manage) &&
         find_symbol(library, "mi_heap_new_in_arena", new_in_arena);
}

template <typename Id>
bool Mimalloc::ArenaCalls<Id>::add(std::span<std::byte> memory, ArenaId& arena) const {
  Id id{};
  const bool added = manage(memory.data(), memory.size(), /*committed=*/true, /*pinned=*/false,
                            /*zero=*/false, /*numa_node=*/-1, /*exclusive=*/true, &id);
  arena = (ArenaId)id;
  return added;
}

template <typename Id>
MimallocHeap* Mimalloc::ArenaCalls<Id>::new_heap(ArenaId arena) const {
  return new_ex != nullptr ? new_ex(0, true, (Id)arena) : new_in_arena((Id)arena);
}

bool Mimalloc::add_arena(std::span<std::byte> memory, ArenaId& arena) const {
  return has_segments ? version_2_.add(memory, arena) : version_3_.add(memory, arena);
}

MimallocHeap* Mimalloc::new_heap(ArenaId arena) const {
  return has_segments ? version_2_.new_heap(arena) : version_3_.new_heap(arena);
}

Result<Mimalloc> Mimalloc::load() {
  void* library = open_mimalloc();
  int (*version)() = nullptr;
  if (library == nullptr || !find_symbol(library, "mi_version", version)) return cannot_load();
  Mimalloc api;
  // 2.0.9 is 209, and later releases have two digits for each of the minor parts.
  api.has_segments = (version() < 1000 ? version() / 100 : version() / 10000) < 3;
  if ((api.has_segments ? api.version_2_.load(library) : api.version_3_.load(library)) &&
      find_symbol(library, "mi_heap_malloc", api.heap_malloc) &&
      find_symbol(library, "mi_heap_malloc_aligned", api.heap_malloc_aligned) &&
      find_symbol(library, "mi_heap_collect", api.heap_collect) &&
      find_symbol(library, "mi_heap_destroy", api.heap_destroy) &&
      find_symbol(library, "mi_free", api.free)) {
    return api;
  }
  return cannot_load();
}

const Result<Mimalloc>& Mimalloc::get() {
  // Never destroyed, since a heap may be a static object too.
  static const auto* const loaded = new Result<Mimalloc>(load());
  return *loaded;
}

}  // namespace spillway::heap
