#include "python/src/interpreter/exported_buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <unordered_set>

#include "python/src/codec/parts.hpp"
#include "python/src/codec/writable.hpp"
#include "python/src/interpreter/signals.hpp"

namespace spillway::python {
namespace {

// Another thread may keep the GIL for 5 ms, and such a copy takes microseconds.
constexpr std::size_t kLargestCopiedWithGil = 256 * kKiB;
constexpr std::size_t kHugePage = 2 * kMiB;
constexpr std::align_val_t kBlockAlignment{64};

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

std::byte* map_private(void* place, std::size_t size, int protection, int flags = 0) {
  void* mapped = mmap(place, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  return mapped == MAP_FAILED ? nullptr : static_cast<std::byte*>(mapped);
}

void copy_without_gil(std::span<const std::byte> from, std::span<std::byte> to) {
  without_gil([&] { return LongWork().copy(from, to.data()); });
}

// Any new object can start a collection, whose finalizers could give back the exported memory.
class CollectionPaused {
 public:
  CollectionPaused() : was_enabled_(PyGC_Disable() != 0) {}
  CollectionPaused(const CollectionPaused&) = delete;
  CollectionPaused& operator=(const CollectionPaused&) = delete;
  ~CollectionPaused() {
    if (was_enabled_) PyGC_Enable();
  }

 private:
  bool was_enabled_;
};

// The memory that Python sees. It is valid for as long as any array refers to this object.
class Memory {
 public:
  // Private, and not zeroed.
  explicit Memory(std::size_t size) : bytes_(allocate(size)) {}
  // Onto `memory` if that is shared, and else zeroes to be copied there.
  Memory(std::span<std::byte> memory, bool shared) {
    in_place_ = shared && map_again(memory);
    if (in_place_ ||
        (memory.size() >= ExportedBuffer::kSmallestMapped && map_zeroes(memory.size())))
      return;
    bytes_ = allocate(memory.size());
    std::fill_n(bytes_.data(), bytes_.size(), std::byte{0});
  }
  // Onto memory that `owner` keeps valid.
  Memory(std::span<std::byte> memory, nb::object owner)
      : bytes_(memory), owner_(std::move(owner)) {}
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;
  ~Memory() {
    if (mapped()) {
      munmap(reserved_.data(), reserved_.size());
    } else if (!owner_.is_valid()) {
      operator delete(bytes_.data(), kBlockAlignment);
    }
  }

  std::span<std::byte> bytes() const { return bytes_; }
  bool mapped() const { return !reserved_.empty(); }
  bool in_place() const { return in_place_; }

  // Puts a private copy at the same address, or zeroes if there is no memory for a copy.
  void detach() noexcept {
    constexpr int kWritable = PROT_READ | PROT_WRITE;
    const std::size_t size = pages_.size();
    in_place_ = false;
    if (std::byte* copy = map_private(nullptr, size, kWritable)) {
      std::memcpy(copy, pages_.data(), size);
      if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, pages_.data()) != MAP_FAILED)
        return;
      munmap(copy, size);
    }
    if (map_private(pages_.data(), size, kWritable, MAP_FIXED | MAP_NORESERVE) == nullptr) {
      mprotect(pages_.data(), size, PROT_NONE);
    }
    PySys_WriteStderr(
        "spillway: no memory to copy %zu bytes that outlived their writer or page;"
        " arrays made from them have lost their contents\n",
        size);
  }

 private:
  static std::span<std::byte> allocate(std::size_t size) {
    return {static_cast<std::byte*>(operator new(size, kBlockAlignment)), size};
  }

  bool map_again(std::span<std::byte> memory) {
    const std::size_t lead = address_of(memory.data()) % static_cast<std::size_t>(getpagesize());
    std::byte* first_page = memory.data() - lead;
    const std::size_t size = lead + memory.size();
    std::byte* reserved = map_private(nullptr, size + kHugePage, PROT_NONE);
    if (reserved == nullptr) return false;
    // Huge pages need the same offset within 2 MiB. An old size of 0 maps shared pages again.
    std::byte* place = reserved + (address_of(first_page) - address_of(reserved)) % kHugePage;
    if (mremap(first_page, 0, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == MAP_FAILED) {
      munmap(reserved, size + kHugePage);
      return false;
    }
    reserved_ = {reserved, size + kHugePage};
    pages_ = {place, size};
    bytes_ = pages_.subspan(lead);
    return true;
  }

  // Shared, so that what a forked child writes arrives, as it does in the pool.
  bool map_zeroes(std::size_t size) {
    void* zeroes = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (zeroes == MAP_FAILED) return false;
    reserved_ = pages_ = bytes_ = {static_cast<std::byte*>(zeroes), size};
    return true;
  }

  std::span<std::byte> reserved_;
  std::span<std::byte> pages_;
  std::span<std::byte> bytes_;
  bool in_place_ = false;
  nb::object owner_;
};

// The GIL guards it. It is never destroyed, as an export may outlive the module.
std::unordered_set<const ExportedBuffer*>& open_buffers() {
  static auto* buffers = new std::unordered_set<const ExportedBuffer*>();
  return *buffers;
}

int get_buffer(PyObject* self, Py_buffer* buffer, int flags) {
  const auto bytes = nb::inst_ptr<Memory>(self)->bytes();
  return PyBuffer_FillInfo(buffer, self, bytes.data(), std::ssize(bytes), /*readonly=*/0, flags);
}

template <typename... Arguments>
nb::object new_memory(Arguments... arguments) {
  return nb::cast(std::make_unique<Memory>(std::move(arguments)...).release(),
                  nb::rv_policy::take_ownership);
}

nb::object private_copy(nb::handle data) {
  return copy_of(Borrowed(data, PyBUF_ANY_CONTIGUOUS).bytes());
}

// For libraries whose memory has an address but no buffer protocol.
nb::object memory_at(std::uintptr_t address, std::size_t size, nb::object owner) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return memoryview_of({reinterpret_cast<std::byte*>(address), size}, std::move(owner));
}

}  // namespace

nb::object copy_of(std::span<const std::byte> bytes) {
  const nb::object memory_object = new_memory(bytes.size());
  const auto copy = nb::inst_ptr<Memory>(memory_object)->bytes();
  if (bytes.size() <= kLargestCopiedWithGil) {
    std::copy_n(bytes.begin(), bytes.size(), copy.begin());
  } else {
    copy_without_gil(bytes, copy);
  }
  return to_memoryview(memory_object);
}

nb::object memoryview_of(std::span<std::byte> memory, nb::object owner) {
  return to_memoryview(new_memory(memory, std::move(owner)));
}

ExportedBuffer::ExportedBuffer(std::span<std::byte> memory, const detail::ForkPin& pin)
    : memory_(memory), pin_(pin) {
  const CollectionPaused paused;
  memory_object_ = new_memory(memory, pin.held());
  buffer_ = to_memoryview(memory_object_);
  open_buffers().insert(this);
}

void ExportedBuffer::clear(std::span<std::byte> memory) {
  const auto zero = [](std::span<std::byte> part) {
    std::memset(part.data(), 0, part.size());
    return Status();
  };
  without_gil([&] { return LongWork().in_steps(memory, zero); });
}

void ExportedBuffer::detach_unpinned() {
  for (const ExportedBuffer* exported : open_buffers()) {
    Memory& memory_object = *nb::inst_ptr<Memory>(exported->memory_object_);
    if (memory_object.in_place() && exported->pin_.is_lost()) memory_object.detach();
  }
}

ExportedBuffer::~ExportedBuffer() { end(); }

void ExportedBuffer::commit() {
  if (const Memory& memory_object = *nb::inst_ptr<Memory>(memory_object_);
      !memory_object.in_place()) {
    copy_without_gil(memory_object.bytes(), memory_);
  }
  end();
}

void ExportedBuffer::end() noexcept {
  if (!memory_object_.is_valid()) return;
  open_buffers().erase(this);
  const nb::error_scope pending;
  // Destroyed last: a weak reference's callback is Python code, which must find the export over.
  const nb::object buffer = std::move(buffer_);
  const nb::object memory_object = std::move(memory_object_);
  const CollectionPaused paused;
  // This fails while someone has borrowed from the memoryview, which then holds the memory.
  Py_XDECREF(PyObject_CallMethod(buffer.ptr(), "release", nullptr));
  PyErr_Clear();
  // References count, not exports: numpy.ndarray(buffer=...) keeps the one without the other.
  Memory& memory = *nb::inst_ptr<Memory>(memory_object);
  if (memory.mapped() && Py_REFCNT(memory_object.ptr()) > 1) memory.detach();
}

void bind_exported_buffers(nb::module_& module) {
  static std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                          PyType_Slot{0, nullptr}};
  const nb::class_<Memory> memory_object(module, "Memory", nb::type_slots(slots.data()));
  module.def("detach_unpinned_buffers", ExportedBuffer::detach_unpinned);
  module.def("private_copy", private_copy);
  module.def("memory_at", memory_at);
  module.def("writable", writable);
}

}  // namespace spillway::python
