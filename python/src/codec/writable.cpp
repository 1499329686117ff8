#include "python/src/codec/writable.hpp"

#include <memory>
#include <optional>
#include <span>

#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/exported_buffer.hpp"
#include "shm/client/read/copy_on_write.hpp"

namespace spillway::python {
namespace {

// A mapping and its faults cost some ten times as much as a copy of this size.
constexpr std::size_t kSmallestCopyOnWrite = 64 * kKiB;

struct PinnedMapping {
  nb::object view;  // Declared first, as the pin must outlast the mapping.
  std::unique_ptr<detail::CopyOnWrite> mapping;
};

struct OwnedMemory {
  std::span<std::byte> bytes;
  nb::object owner;
};

std::optional<OwnedMemory> map_copy_on_write(nb::handle block, std::span<const std::byte> bytes) {
  if (!PyMemoryView_Check(block.ptr())) return {};
  const nb::handle exporter = PyMemoryView_GET_BASE(block.ptr());
  if (!exporter.is_valid() || !nb::isinstance<View>(exporter)) return {};
  const View& view = *nb::inst_ptr<View>(exporter);
  auto mapping = detail::CopyOnWrite::map(view);
  if (mapping == nullptr) return {};
  const auto start = static_cast<std::size_t>(bytes.data() - view.bytes().data());
  const auto mapped = mapping->bytes().subspan(start, bytes.size());
  const nb::capsule owner(
      new PinnedMapping{nb::borrow(exporter), std::move(mapping)},
      [](void* pinned) noexcept { delete static_cast<PinnedMapping*>(pinned); });
  return OwnedMemory{mapped, owner};
}

}  // namespace

nb::object writable(nb::handle block) {
  const Borrowed borrowed(block);
  const auto bytes = borrowed.bytes();
  if (bytes.size() >= kSmallestCopyOnWrite) {
    if (const auto mapped = map_copy_on_write(block, bytes))
      return memoryview_of(mapped->bytes, mapped->owner);
  }
  return copy_of(bytes);
}

Objects writable_parts(Block& block, std::span<const Extent> parts, bool copy) {
  const auto bytes = block.bytes();
  std::optional<OwnedMemory> mapped;
  if (!copy && bytes.size() - parts.front().start >= kSmallestCopyOnWrite)
    mapped = map_copy_on_write(block.memoryview(), bytes);

  Objects buffers;
  for (const auto [start, size] : parts) {
    buffers.push_back(mapped ? memoryview_of(mapped->bytes.subspan(start, size), mapped->owner)
                             : copy_of(bytes.subspan(start, size)));
  }
  return buffers;
}

}  // namespace spillway::python
