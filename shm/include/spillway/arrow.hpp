#pragma once

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>
#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "spillway/client.hpp"
#include "spillway/heap.hpp"

// Optional. It is compiled with your Arrow, which Spillway's libraries do not link. ArrowPool needs
// spillway::heap, and the rest only spillway::client.
namespace spillway {

// Arrow's buffers in a task's execution memory. Give it a heap that grows, since Arrow allocates
// from many threads. A request that the heap refuses is OutOfMemory, and changes nothing.
// Shrinking a buffer needs no room.
// As with any pool, it must outlive its buffers; and their contents go when the task ends.
class ArrowPool final : public arrow::MemoryPool {
 public:
  explicit ArrowPool(TaskHeap heap) : heap_(std::move(heap)), resource_(heap_.resource()) {}

  // For other containers, and for what it is charged.
  const TaskHeap& heap() const { return heap_; }

  using MemoryPool::Allocate;
  using MemoryPool::Free;
  using MemoryPool::Reallocate;

  arrow::Status Allocate(std::int64_t size, std::int64_t alignment, std::uint8_t** out) override {
    ARROW_RETURN_NOT_OK(attempt(size, alignment, *out, [&] {
      return resource_->allocate(std::size_t(size), std::size_t(alignment));
    }));
    statistics_.DidAllocateBytes(size);
    return arrow::Status::OK();
  }
  arrow::Status Reallocate(std::int64_t old_size, std::int64_t new_size, std::int64_t alignment,
                           std::uint8_t** buffer) override {
    ARROW_RETURN_NOT_OK(attempt(new_size, alignment, *buffer, [&] {
      return heap_.reallocate(*buffer, std::size_t(old_size), std::size_t(new_size),
                              std::size_t(alignment));
    }));
    statistics_.DidReallocateBytes(old_size, new_size);
    return arrow::Status::OK();
  }
  void Free(std::uint8_t* buffer, std::int64_t size, std::int64_t alignment) override {
    resource_->deallocate(buffer, std::size_t(size), std::size_t(alignment));
    statistics_.DidFreeBytes(size);
  }
  void ReleaseUnused() override { heap_.trim(); }

  std::int64_t bytes_allocated() const override { return statistics_.bytes_allocated(); }
  std::int64_t max_memory() const override { return statistics_.max_memory(); }
  std::int64_t total_bytes_allocated() const override {
    return statistics_.total_bytes_allocated();
  }
  std::int64_t num_allocations() const override { return statistics_.num_allocations(); }
  std::string backend_name() const override { return "spillway"; }

 private:
  template <typename Call>
  static arrow::Status attempt(std::int64_t size, std::int64_t alignment, std::uint8_t*& out,
                               Call allocate) {
    if (size < 0 || alignment <= 0 || (alignment & (alignment - 1)) != 0)
      return arrow::Status::Invalid("cannot allocate ", size, " bytes aligned to ", alignment);
    try {
      out = static_cast<std::uint8_t*>(allocate());
      return arrow::Status::OK();
    } catch (const std::bad_alloc& error) {
      return arrow::Status::OutOfMemory(error.what());
    } catch (const std::exception& error) {  // Arrow's code cannot be unwound.
      return arrow::Status::OutOfMemory("a spill callback threw: ", error.what());
    }
  }

  arrow::internal::MemoryPoolStats statistics_;
  TaskHeap heap_;
  std::pmr::memory_resource* resource_;
};

// The block is an Arrow IPC stream, which is a pyarrow.Table in Python. It spells "ARROWIPC".
inline constexpr TypeTag kArrowIpc = 0x4152'524f'5749'5043;
// The same with exactly one batch, which is a pyarrow.RecordBatch. It spells "ARROWBAT".
inline constexpr TypeTag kArrowIpcBatch = 0x4152'524f'5742'4154;

namespace detail {

class ViewBuffer final : public arrow::Buffer {
 public:
  explicit ViewBuffer(spillway::View view)
      : Buffer(reinterpret_cast<const std::uint8_t*>(view.bytes().data()),
               static_cast<std::int64_t>(view.size())),
        view_(std::move(view)) {}

 private:
  spillway::View view_;
};

// Keeps our own error, which Arrow's Status could not carry whole.
class BlockSink final : public arrow::io::OutputStream {
 public:
  explicit BlockSink(StreamWriter& writer) : writer_(writer) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, std::int64_t size) override {
    if (failure_.ok() && size != 0)
      failure_ = writer_.write({static_cast<const std::byte*>(data), std::size_t(size)});
    return failure_.ok() ? arrow::Status::OK() : arrow::Status::IOError(failure_.message());
  }
  arrow::Result<std::int64_t> Tell() const override { return std::int64_t(writer_.size()); }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

  const Status& failure() const { return failure_; }

 private:
  StreamWriter& writer_;
  Status failure_;
};

template <typename Data>
inline constexpr TypeTag kIpcTag = std::is_same_v<Data, arrow::Table> ? kArrowIpc : kArrowIpcBatch;

template <typename Data>
Status write_ipc(const Data& data, arrow::io::OutputStream& sink) {
  const auto write = [&]() -> arrow::Status {
    auto options = arrow::ipc::IpcWriteOptions::Defaults();
    options.allow_64bit = true;
    ARROW_ASSIGN_OR_RAISE(const auto writer,
                          arrow::ipc::MakeStreamWriter(&sink, data.schema(), options));
    if constexpr (std::is_same_v<Data, arrow::Table>) {
      ARROW_RETURN_NOT_OK(writer->WriteTable(data));
    } else {
      ARROW_RETURN_NOT_OK(writer->WriteRecordBatch(data));
    }
    return writer->Close();
  };
  arrow::Status status = data.Validate();
  if (status.ok()) status = write();
  if (status.ok()) return {};
  return {status.IsOutOfMemory() ? Code::kNoMemory : Code::kInvalidArgument,
          "Arrow cannot write this as IPC: " + status.ToString()};
}

template <typename Data>
Status write_ipc(const Data& data, Result<StreamWriter>& writer) {
  if (!writer) return writer.status();
  BlockSink sink(*writer);
  Status written = write_ipc(data, sink);
  return sink.failure().ok() ? written : sink.failure();
}

template <typename Data>
Status put_ipc(const Client& client, std::string_view name, const Data& data, PutOptions options) {
  arrow::io::MockOutputStream counter;
  if (Status counted = write_ipc(data, counter); !counted) return counted;
  options.type = kIpcTag<Data>;
  auto writer = client.create_stream(name, options, counter.GetExtentBytesWritten());
  if (Status written = write_ipc(data, writer); !written) return written;
  return writer->seal();
}

template <typename Data>
Result<View> put_ipc(Claim& claim, const Data& data) {
  auto writer = claim.create_stream(kIpcTag<Data>);
  if (Status written = write_ipc(data, writer); !written) return written;
  return writer->seal_to_view();
}

struct IpcContents {
  std::shared_ptr<arrow::Schema> schema;
  arrow::RecordBatchVector batches;
};

inline Status unreadable_ipc(const arrow::Status& status) {
  return {status.IsOutOfMemory() ? Code::kNoMemory : Code::kWrongType,
          "Arrow cannot read the block: " + status.ToString()};
}

inline Result<IpcContents> read_ipc(Result<View> block) {
  if (!block) return block.status();
  if (block->type() != kArrowIpc && block->type() != kArrowIpcBatch) {
    return Status(Code::kWrongType,
                  "the block is no Arrow IPC stream; store it with put_table() or "
                  "put_record_batch(), or from Python as a bare pyarrow.Table or RecordBatch with "
                  "no extension type defined in Python");
  }
  const auto reader = arrow::ipc::RecordBatchStreamReader::Open(
      std::make_shared<arrow::io::BufferReader>(std::make_shared<ViewBuffer>(*std::move(block))));
  if (!reader.ok()) return unreadable_ipc(reader.status());
  auto batches = (*reader)->ToRecordBatches();
  if (!batches.ok()) return unreadable_ipc(batches.status());
  for (const auto& batch : *batches) {
    if (const arrow::Status valid = batch->Validate(); !valid.ok()) return unreadable_ipc(valid);
  }
  return IpcContents{(*reader)->schema(), *std::move(batches)};
}

}  // namespace detail

// These are Client::put(), and a Claim's seal_to_view(). Each buffer is copied once, straight into
// the block. They also fail with kInvalidArgument for what Arrow finds invalid or cannot write.

inline Status put_table(const Client& client, std::string_view name, const arrow::Table& table,
                        const PutOptions& options = {}) {
  return detail::put_ipc(client, name, table, options);
}
inline Status put_record_batch(const Client& client, std::string_view name,
                               const arrow::RecordBatch& batch, const PutOptions& options = {}) {
  return detail::put_ipc(client, name, batch, options);
}
inline Result<View> put_table(Claim claim, const arrow::Table& table) {
  return detail::put_ipc(claim, table);
}
inline Result<View> put_record_batch(Claim claim, const arrow::RecordBatch& batch) {
  return detail::put_ipc(claim, batch);
}

// These take what a get or get_or_compute returned, and fail as that did or with kWrongType. The
// result is read in place: the view lasts until the last array or slice of it is gone.

inline Result<std::shared_ptr<arrow::Table>> table_from(Result<View> block) {
  const auto contents = detail::read_ipc(std::move(block));
  if (!contents) return contents.status();
  auto table = arrow::Table::FromRecordBatches(contents->schema, contents->batches);
  if (!table.ok()) return detail::unreadable_ipc(table.status());
  return *std::move(table);
}
// A table of several chunks is kWrongType, since joining them would copy.
inline Result<std::shared_ptr<arrow::RecordBatch>> record_batch_from(Result<View> block) {
  const auto contents = detail::read_ipc(std::move(block));
  if (!contents) return contents.status();
  if (contents->batches.size() == 1) return contents->batches.front();
  if (!contents->batches.empty()) {
    return Status(Code::kWrongType, "the block has " + std::to_string(contents->batches.size()) +
                                        " record batches; read it as a table");
  }
  auto empty = arrow::RecordBatch::MakeEmpty(contents->schema);
  if (!empty.ok()) return detail::unreadable_ipc(empty.status());
  return *std::move(empty);
}

inline Result<std::shared_ptr<arrow::Table>> get_table(const Client& client, std::string_view name,
                                                       const GetOptions& options = {}) {
  return table_from(client.get(name, options));
}
inline Result<std::shared_ptr<arrow::RecordBatch>> get_record_batch(
    const Client& client, std::string_view name, const GetOptions& options = {}) {
  return record_batch_from(client.get(name, options));
}

}  // namespace spillway
