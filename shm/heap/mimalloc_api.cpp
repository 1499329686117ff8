#include "shm/heap/mimalloc_api.hpp"

#include <dlfcn.h>

#include <string>

namespace spillway::heap {
namespace {

template <typename Function>
bool find_symbol(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  return function != nullptr;
}

Result<Mimalloc> load_mimalloc() {
  void* library = ::dlopen(SPILLWAY_MIMALLOC_PATH, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) library = ::dlopen("libmimalloc.so.2", RTLD_NOW | RTLD_LOCAL);
  Mimalloc api{};
  if (library != nullptr &&
      find_symbol(library, "mi_manage_os_memory_ex", api.manage_os_memory_ex) &&
      find_symbol(library, "mi_heap_new_in_arena", api.heap_new_in_arena) &&
      find_symbol(library, "mi_heap_malloc", api.heap_malloc) &&
      find_symbol(library, "mi_heap_malloc_aligned", api.heap_malloc_aligned) &&
      find_symbol(library, "mi_heap_collect", api.heap_collect) &&
      find_symbol(library, "mi_heap_destroy", api.heap_destroy) &&
      find_symbol(library, "mi_free", api.free)) {
    return api;
  }
  return Status(Code::kIo, "cannot load mimalloc for a task heap: " + std::string(::dlerror()) +
                               "; install mimalloc 2 (on Debian, libmimalloc2.0)");
}

}  // namespace

const Result<Mimalloc>& mimalloc() {
  // Never destroyed, since a heap may be a static object too.
  static const auto* const loaded = new Result<Mimalloc>(load_mimalloc());
  return *loaded;
}

}  // namespace spillway::heap
