#include "exported_buffer.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <unordered_set>

#include "parts.hpp"
#include "signals.hpp"
#include "writable.hpp"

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

// Any new object can start a collection, whose finalizers could give back the memory on loan.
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
class Window {
 public:
  // Private, and not zeroed.
  explicit Window(std::size_t size) : bytes_(allocate(size)) {}
  // Onto `memory` if that is shared, and else zeroes to be copied there.
  Window(std::span<std::byte> memory, bool shared) {
    in_place_ = shared && map_again(memory);
    if (in_place_ || (memory.size() >= Loan::kSmallestMapped && map_zeroes(memory.size()))) return;
    bytes_ = allocate(memory.size());
    std::fill_n(bytes_.data(), bytes_.size(), std::byte{0});
  }
  // Onto memory that `owner` keeps valid.
  Window(std::span<std::byte> memory, nb::object owner)
      : bytes_(memory), owner_(std::move(owner)) {}
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window() {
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

// The GIL guards it. It is never destroyed, as a loan may outlive the module.
std::unordered_set<const Loan*>& open_loans() {
  static auto* loans = new std::unordered_set<const Loan*>();
  return *loans;
}

int export_window(PyObject* self, Py_buffer* buffer, int flags) {
  const auto bytes = nb::inst_ptr<Window>(self)->bytes();
  return PyBuffer_FillInfo(buffer, self, bytes.data(), std::ssize(bytes), /*readonly=*/0, flags);
}

template <typename... Arguments>
nb::object new_window(Arguments... arguments) {
  return nb::cast(std::make_unique<Window>(std::move(arguments)...).release(),
                  nb::rv_policy::take_ownership);
}

nb::object private_copy(nb::handle data) {
  return copy_of(Borrowed(data, PyBUF_ANY_CONTIGUOUS).bytes());
}

// For libraries whose memory has an address but no buffer protocol.
nb::object memory_at(std::uintptr_t address, std::size_t size, nb::object owner) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return window_onto({reinterpret_cast<std::byte*>(address), size}, std::move(owner));
}

}  // namespace

nb::object copy_of(std::span<const std::byte> bytes) {
  const nb::object window = new_window(bytes.size());
  const auto copy = nb::inst_ptr<Window>(window)->bytes();
  if (bytes.size() <= kLargestCopiedWithGil) {
    std::copy_n(bytes.begin(), bytes.size(), copy.begin());
  } else {
    copy_without_gil(bytes, copy);
  }
  return to_memoryview(window);
}

nb::object window_onto(std::span<std::byte> memory, nb::object owner) {
  return to_memoryview(new_window(memory, std::move(owner)));
}

Loan::Loan(std::span<std::byte> memory, const detail::ForkPin& pin) : memory_(memory), pin_(pin) {
  const CollectionPaused paused;
  window_ = new_window(memory, pin.held());
  buffer_ = to_memoryview(window_);
  open_loans().insert(this);
}

void Loan::clear(std::span<std::byte> memory) {
  const auto zero = [](std::span<std::byte> part) {
    std::memset(part.data(), 0, part.size());
    return Status();
  };
  without_gil([&] { return LongWork().in_steps(memory, zero); });
}

void Loan::detach_unpinned() {
  for (const Loan* loan : open_loans()) {
    Window& window = *nb::inst_ptr<Window>(loan->window_);
    if (window.in_place() && loan->pin_.is_lost()) window.detach();
  }
}

Loan::~Loan() { end(); }

void Loan::commit() {
  if (const Window& window = *nb::inst_ptr<Window>(window_); !window.in_place()) {
    copy_without_gil(window.bytes(), memory_);
  }
  end();
}

void Loan::end() noexcept {
  if (!window_.is_valid()) return;
  open_loans().erase(this);
  const nb::error_scope pending;
  // Destroyed last: a weak reference's callback is Python code, which must find the loan over.
  const nb::object buffer = std::move(buffer_);
  const nb::object window = std::move(window_);
  const CollectionPaused paused;
  // This fails while someone has borrowed from the memoryview, which then holds the window.
  Py_XDECREF(PyObject_CallMethod(buffer.ptr(), "release", nullptr));
  PyErr_Clear();
  // References count, not exports: numpy.ndarray(buffer=...) keeps the one without the other.
  Window& memory = *nb::inst_ptr<Window>(window);
  if (memory.mapped() && Py_REFCNT(window.ptr()) > 1) memory.detach();
}

void bind_loans(nb::module_& module) {
  static std::array slots{PyType_Slot{Py_bf_getbuffer, reinterpret_cast<void*>(export_window)},
                          PyType_Slot{0, nullptr}};
  const nb::class_<Window> window(module, "Window", nb::type_slots(slots.data()));
  module.def("detach_unpinned_loans", Loan::detach_unpinned);
  module.def("private_copy", private_copy);
  module.def("memory_at", memory_at);
  module.def("writable", writable);
}

}  // namespace spillway::python
