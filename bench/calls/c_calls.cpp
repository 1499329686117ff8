// Times each call of the C interface: spillway-c-calls --store NAME --blocks N

#include <spillway/heap.h>
#include <spillway/spillway.h>

#include <array>
#include <cstring>
#include <utility>

#include "bench/calls/timing.hpp"

namespace spillway::calls {
namespace {

using std::size_t;

void must(spillway_code code) {
  if (code != SPILLWAY_OK) throw std::runtime_error(spillway_error_message());
}

// One for each call of a round.
template <typename Handle, void (*kFree)(Handle*)>
struct Handles : std::array<Handle*, kMostCalls> {
  Handles() { this->fill(nullptr); }
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() { std::ranges::for_each(*this, kFree); }
  auto drop() {
    return [this](size_t i) { kFree(std::exchange((*this)[i], nullptr)); };
  }
};
using Clients = Handles<spillway_client, spillway_detach>;
using Tasks = Handles<spillway_task, spillway_task_free>;
using Consumers = Handles<spillway_consumer, spillway_consumer_free>;
using Heaps = Handles<spillway_heap, spillway_heap_free>;

spillway_put_options put_options(std::uint32_t flags, const char* group = nullptr,
                                 std::int32_t level = SPILLWAY_LEVEL_DEFAULT) {
  return {sizeof(spillway_put_options),
          level,
          flags,
          group,
          group != nullptr ? std::strlen(group) : 0,
          0,
          0};
}

class CCalls : Subject, Table {
 public:
  explicit CCalls(std::span<char*> arguments) : Subject(arguments), Table("C") {
    attach(client_);
    for (const std::string& name : names) batch_.push_back({name.data(), name.size()});
  }
  CCalls(const CCalls&) = delete;
  CCalls& operator=(const CCalls&) = delete;
  ~CCalls() { spillway_detach(client_); }

  void run() {
    time_clients();
    time_looking();
    time_groups();
    time_tasks();
    for (const Value& value : {kSmall, kLarge}) {
      value_ = value;
      time_puts();
      time_gets();
      time_writers();
      time_streams();
      time_pages();
      time_heaps();
    }
  }

 private:
  void attach(spillway_client*& client) const {
    spillway_attach_options options{};
    options.struct_size = sizeof options;
    options.store = store.data();
    options.store_length = store.size();
    must(spillway_attach(&options, &client));
  }
  // Calls a function whose arguments begin with a client and a name.
  template <auto kFunction, typename... Rest>
  void named(size_t i, Rest... rest) const {
    must(kFunction(client_, names[i].data(), names[i].size(), rest...));
  }
  auto put(const spillway_put_options* options = nullptr) {
    return
        [this, options](size_t i) { named<spillway_put>(i, bytes.data(), value_.bytes, options); };
  }
  auto remove() {
    return [this](size_t i) { named<spillway_remove>(i); };
  }
  spillway_code get_and_release(const std::string& name) const {
    spillway_view view;
    const spillway_code code = spillway_get(client_, name.data(), name.size(), nullptr, &view);
    spillway_view_release(&view);
    return code;
  }
  void remove_all() const {
    must(spillway_remove_many(client_, value_.count, batch_.data(), nullptr));
  }
  template <typename Work>
  void with_blocks(const spillway_put_options* options, const Work& work) {
    for (size_t i = 0; i < value_.count; ++i) put(options)(i);
    work();
    remove_all();
  }
  // For a call that only reads a field of its handle.
  template <auto kFunction, typename Handle>
  void time_field(Row row, Handle* handle) {
    time(row, kNoValue, [&](size_t) { use(kFunction(handle)); });
  }

  void time_clients() {
    Clients clients;
    const auto open = [&](size_t i) { attach(clients[i]); };
    time({"spillway_attach", "attach"}, kNoValue.only(kFew), open, {{}, clients.drop()});
    time({"spillway_detach", "~Client"}, kNoValue.only(kFew), clients.drop(), {open});
    time_field<spillway_store_name>({"spillway_store_name", "store"}, client_);
    time_field<spillway_store_id>({"spillway_store_id", "store_id"}, client_);
    time({"spillway_report_json", "report"}, kNoValue.only(1), [&](size_t) {
      char* json = nullptr;
      must(spillway_report_json(client_, &json));
      spillway_json_free(json);
    });
    if (spillway_flush(client_) == SPILLWAY_OK)  // Only a persistent store has it.
      time({"spillway_flush", "flush"}, kNoValue.only(1),
           [&](size_t) { must(spillway_flush(client_)); });
    time({"spillway_version", ""}, kNoValue, [](size_t) { use(spillway_version()); });
    time({"spillway_fail", ""}, kNoValue,
         [](size_t) { use(spillway_fail(SPILLWAY_IO, "failed", 6)); });
    time({"spillway_error_message", ""}, kNoValue, [](size_t) { use(spillway_error_message()); });
    time({"spillway_batch_message", ""}, kNoValue,
         [](size_t i) { use(spillway_batch_message(i)); });
  }

  void time_looking() {
    int found = 0;
    const auto contains = [&](size_t i) { named<spillway_contains>(i, &found); };
    time({"spillway_get (miss)", "get (miss)"}, kNoValue,
         [&](size_t i) { use(get_and_release(names[i])); });
    time({"spillway_get (any block)", "get (any block)"}, kNoValue,
         [&](size_t i) { must(get_and_release(drawn[i])); }, {draw()});
    time({"spillway_contains (miss)", "contains (miss)"}, kNoValue, contains);
    const spillway_put_options owned = put_options(SPILLWAY_PUT_OWNED, kGroup);
    with_blocks(&owned, [&] {
      spillway_block_info info{};
      info.struct_size = sizeof info;
      time({"spillway_contains", "contains"}, kNoValue, contains);
      time({"spillway_info", "info"}, kNoValue, [&](size_t i) { named<spillway_info>(i, &info); });
      time_batch({"spillway_list", "list"}, kNoValue, [&] {
        spillway_listing* listing = nullptr;
        must(spillway_list(client_, kGroup, SPILLWAY_STRLEN, nullptr, 0, &listing));
        for (size_t i = 0; i < spillway_listing_count(listing); ++i)
          must(spillway_listing_get(listing, i, &info));
        spillway_listing_free(listing);
      });
      time_batch({"spillway_prefetch", "prefetch"}, kNoValue,
                 [&] { must(spillway_prefetch(client_, batch_.size(), batch_.data(), nullptr)); });
      Clients second;
      attach(second[0]);
      const auto own = [&](size_t i) {
        must(spillway_own(second[0], names[i].data(), names[i].size()));
      };
      const auto disown = [&](size_t i) {
        must(spillway_disown(second[0], names[i].data(), names[i].size()));
      };
      time({"spillway_own", "own"}, kNoValue, own, {{}, disown});
      time({"spillway_disown", "disown"}, kNoValue, disown, {own});
    });
  }

  void time_groups() {
    const spillway_put_options grouped = put_options(0, kGroup);
    time_batch({"spillway_remove_group", "remove_group"}, kNoValue,
               [&] { must(spillway_remove_group(client_, kGroup, SPILLWAY_STRLEN, nullptr)); },
               {put(&grouped)});
    time_batch({"spillway_remove_prefix", "remove_prefix"}, kNoValue,
               [&] { must(spillway_remove_prefix(client_, kPrefix, SPILLWAY_STRLEN, nullptr)); },
               {put()});
    const auto expect = [&](size_t count) {
      must(spillway_expect_blocks(client_, kGroup, SPILLWAY_STRLEN, count));
    };
    time({"spillway_expect_blocks", "expect_blocks"}, kNoValue, [&](size_t i) { expect(i + 1); });
    expect(0);
    time({"spillway_lease_group", "lease_group"}, kNoValue, [&](size_t) {
      must(spillway_lease_group(client_, "calls-leased", SPILLWAY_STRLEN, 100));
    });
  }

  void time_puts() {
    time({"spillway_put", "put"}, value_, put(), {{}, remove()});
    time({"spillway_remove", "remove"}, value_, remove(), {put()});
    const spillway_put_options replacing = put_options(SPILLWAY_PUT_REPLACE);
    with_blocks(nullptr, [&] {
      time({"spillway_put (replace)", "put (replace)"}, value_, put(&replacing));
    });
    const std::vector<spillway_bytes> values(value_.count, {bytes.data(), value_.bytes});
    time_batch({"spillway_put_many", "put_many"}, value_,
               [&] {
                 must(spillway_put_many(client_, value_.count, batch_.data(), values.data(),
                                        nullptr, nullptr));
               },
               {{}, remove()});
    time_batch({"spillway_remove_many", "remove_many"}, value_, [&] { remove_all(); }, {put()});
  }

  static spillway_code compute(void* context, spillway_claim* claim, spillway_view* view) {
    const auto& self = *static_cast<CCalls*>(context);
    spillway_writer* writer = nullptr;
    spillway_code code = spillway_claim_create(claim, self.value_.bytes, nullptr, &writer);
    if (code != SPILLWAY_OK) return code;
    std::memcpy(spillway_writer_data(writer), self.bytes.data(), self.value_.bytes);
    code = spillway_writer_seal(writer, view);
    spillway_writer_free(writer);
    return code;
  }

  void time_gets() {
    const auto get_or_compute = [&](size_t i) {
      spillway_view view;
      named<spillway_get_or_compute>(i, compute, this, nullptr, 0, &view);
      spillway_view_release(&view);
    };
    time({"spillway_get_or_compute (miss)", "get_or_compute (miss)"}, value_, get_or_compute,
         {{}, remove()});
    with_blocks(nullptr, [&] {
      time({"spillway_get", "get"}, value_, [&](size_t i) { must(get_and_release(names[i])); });
      time({"spillway_hold_block", "hold"}, value_, [&](size_t i) {
        spillway_hold* hold = nullptr;
        named<spillway_hold_block>(i, nullptr, &hold);
        spillway_hold_release(hold);
      });
      std::vector<spillway_view> views(value_.count);
      time_batch({"spillway_get_many", "get_many"}, value_, [&] {
        must(spillway_get_many(client_, views.size(), batch_.data(), nullptr, views.data(),
                               nullptr));
        for (spillway_view& view : views) spillway_view_release(&view);
      });
      time({"spillway_get_or_compute", "get_or_compute"}, value_, get_or_compute);
      time_readers();
    });
  }

  void time_readers() {
    Handles<spillway_stream_reader, spillway_stream_reader_free> readers;
    const auto open = [&](size_t i) { named<spillway_open_stream>(i, 0, &readers[i]); };
    const Around opened{open, readers.drop()};
    size_t count = 0;
    time({"spillway_open_stream", "open_stream"}, value_, open, {{}, readers.drop()});
    time(
        {"spillway_stream_reader_read", "StreamReader::read"}, value_,
        [&](size_t i) {
          must(spillway_stream_reader_read(readers[i], bytes.data(), value_.bytes, &count));
        },
        opened);
    if (value_.bytes != kSmall.bytes) return;
    time(
        {"spillway_stream_reader_seek", "StreamReader::seek"}, kNoValue,
        [&](size_t i) { must(spillway_stream_reader_seek(readers[i], i)); }, opened);
    time({"spillway_stream_reader_free", "StreamReader::~StreamReader"}, kNoValue, readers.drop(),
         {open});
    open(0);
    time_field<spillway_stream_reader_position>(
        {"spillway_stream_reader_position", "StreamReader::position"}, readers[0]);
    time_field<spillway_stream_reader_size>({"spillway_stream_reader_size", "StreamReader::size"},
                                            readers[0]);
    time_field<spillway_stream_reader_type>({"spillway_stream_reader_type", "StreamReader::type"},
                                            readers[0]);
  }

  void time_writers() {
    Handles<spillway_writer, spillway_writer_free> writers;
    const auto create = [&](size_t i) {
      named<spillway_create>(i, value_.bytes, nullptr, &writers[i]);
    };
    time({"spillway_create", "create"}, value_, create, {{}, writers.drop()});
    time({"spillway_writer_seal", "Writer::seal"}, value_,
         [&](size_t i) { must(spillway_writer_seal(writers[i], nullptr)); },
         {create, both(writers.drop(), remove())});
    time({"spillway_writer_free", "Writer::~Writer"}, value_, writers.drop(), {create});
    if (value_.bytes != kSmall.bytes) return;
    time({"spillway_writer_shrink", "Writer::shrink"}, kNoValue,
         [&](size_t i) { must(spillway_writer_shrink(writers[i], 1)); }, {create, writers.drop()});
    create(0);
    time_field<spillway_writer_data>({"spillway_writer_data", "Writer::bytes"}, writers[0]);
    time_field<spillway_writer_size>({"spillway_writer_size", "Writer::bytes"}, writers[0]);
    time_field<spillway_writer_in_shared_memory>(
        {"spillway_writer_in_shared_memory", "Writer::in_shared_memory"}, writers[0]);
  }

  void time_streams() {
    Handles<spillway_stream_writer, spillway_stream_writer_free> streams;
    const Value few = value_.only(kFew);
    const auto create = [&](size_t i) {
      named<spillway_create_stream>(i, 0, nullptr, &streams[i]);
    };
    const auto write = [&](size_t i) {
      must(spillway_stream_writer_write(streams[i], bytes.data(), value_.bytes));
    };
    time({"spillway_stream_writer_write", "StreamWriter::write"}, few, write,
         {create, streams.drop()});
    time({"spillway_stream_writer_seal", "StreamWriter::seal"}, few,
         [&](size_t i) { must(spillway_stream_writer_seal(streams[i], nullptr)); },
         {both(create, write), both(streams.drop(), remove())});
    if (value_.bytes != kSmall.bytes) return;
    time({"spillway_create_stream", "create_stream"}, kNoValue.only(kFew), create,
         {{}, streams.drop()});
    time({"spillway_stream_writer_free", "StreamWriter::~StreamWriter"}, kNoValue.only(kFew),
         streams.drop(), {create});
    create(0);
    time_field<spillway_stream_writer_size>({"spillway_stream_writer_size", "StreamWriter::size"},
                                            streams[0]);
    time_field<spillway_stream_writer_written>(
        {"spillway_stream_writer_written", "StreamWriter::written"}, streams[0]);
  }

  static void add_consumer(spillway_task* task, spillway_consumer*& consumer) {
    const auto decline = [](void*, std::uint64_t) -> spillway_code { return SPILLWAY_OK; };
    must(spillway_task_add_consumer(task, decline, nullptr, nullptr, &consumer));
  }

  void time_tasks() {
    Tasks tasks;
    const auto start = [&](size_t i) { must(spillway_start_task(client_, &tasks[i])); };
    time({"spillway_start_task", "start_task"}, kNoValue, start, {{}, tasks.drop()});
    time({"spillway_task_end", "Task::end"}, kNoValue,
         [&](size_t i) { must(spillway_task_end(tasks[i], nullptr)); }, {start, tasks.drop()});
    time({"spillway_task_free", "Task::~Task"}, kNoValue, tasks.drop(), {start});
    start(0);
    std::uint64_t share = 0;
    time({"spillway_task_held", "Task::held"}, kNoValue,
         [&](size_t) { use(spillway_task_held(tasks[0], SPILLWAY_POOL_DEFAULT)); });
    time({"spillway_task_share", "Task::share"}, kNoValue,
         [&](size_t) { must(spillway_task_share(tasks[0], SPILLWAY_POOL_DEFAULT, &share)); });
    const Value few = kNoValue.only(kFew);
    Consumers consumers;
    const auto add = [&](size_t i) { add_consumer(tasks[0], consumers[i]); };
    time({"spillway_task_add_consumer", "Task::add_consumer"}, few, add, {{}, consumers.drop()});
    time({"spillway_consumer_free", "Consumer::~Consumer"}, few, consumers.drop(), {add});
    add(0);
    time_field<spillway_consumer_held>({"spillway_consumer_held", "Consumer::held"}, consumers[0]);

    Heaps heaps;
    const auto create = [&](size_t i) {
      must(spillway_task_create_heap(tasks[0], nullptr, &heaps[i]));
    };
    time({"spillway_task_create_heap", "TaskHeap::create"}, few, create, {{}, heaps.drop()});
    time({"spillway_consumer_create_heap", "TaskHeap::create"}, few,
         [&](size_t i) { must(spillway_consumer_create_heap(consumers[0], &heaps[i])); },
         {{}, heaps.drop()});
    time({"spillway_heap_free", "TaskHeap::~TaskHeap"}, few, heaps.drop(), {create});
    create(0);
    time_field<spillway_heap_size>({"spillway_heap_size", "TaskHeap::size"}, heaps[0]);
    time({"spillway_heap_trim", "TaskHeap::trim"}, kNoValue,
         [&](size_t) { spillway_heap_trim(heaps[0]); });
  }

  void time_charges(spillway_task* task, spillway_consumer* consumer) {
    std::uint64_t granted = 0;
    const size_t size = value_.bytes;
    const auto reserve = [&](size_t) {
      must(spillway_task_reserve_up_to(task, size, nullptr, &granted));
    };
    const auto release = [&](size_t) {
      must(spillway_task_release(task, size, SPILLWAY_POOL_DEFAULT));
    };
    time({"spillway_task_reserve_up_to", "Task::reserve_up_to"}, value_, reserve, {{}, release});
    time({"spillway_task_release", "Task::release"}, value_, release, {reserve});
    const auto take = [&](size_t) {
      must(spillway_consumer_reserve_up_to(consumer, size, &granted));
    };
    const auto give = [&](size_t) { must(spillway_consumer_release(consumer, size)); };
    time({"spillway_consumer_reserve_up_to", "Consumer::reserve_up_to"}, value_, take, {{}, give});
    time({"spillway_consumer_release", "Consumer::release"}, value_, give, {take});
    time({"spillway_task_require", "Task::require"}, value_,
         [&](size_t i) { must(spillway_task_require(task, (i + 1) * size, nullptr)); },
         {{}, [&](size_t) { must(spillway_task_require(task, 0, nullptr)); }});
  }

  void time_pages() {
    Tasks task;
    Consumers consumer;
    must(spillway_start_task(client_, task.data()));
    add_consumer(task[0], consumer[0]);
    time_charges(task[0], consumer[0]);
    Handles<spillway_page, spillway_page_free> pages;
    const size_t size = value_.bytes;
    const auto allocate = [&](size_t i) {
      must(spillway_task_allocate(task[0], size, nullptr, &pages[i]));
    };
    time({"spillway_task_allocate", "Task::allocate"}, value_, allocate, {{}, pages.drop()});
    time({"spillway_consumer_allocate", "Consumer::allocate"}, value_,
         [&](size_t i) { must(spillway_consumer_allocate(consumer[0], size, &pages[i])); },
         {{}, pages.drop()});
    time({"spillway_page_free", "Page::~Page"}, value_, pages.drop(), {allocate});
    const auto seal = [&](const spillway_put_options* options) {
      return [&, options](size_t i) {
        must(spillway_page_seal_as(pages[i], names[i].data(), names[i].size(), size, options));
      };
    };
    const spillway_put_options on_disk = put_options(0, nullptr, SPILLWAY_DISK_ONLY);
    const Around sealed{allocate, both(pages.drop(), remove())};
    time({"spillway_page_seal_as", "Page::seal_as"}, value_, seal(nullptr), sealed);
    time({"spillway_page_seal_as (to disk)", "Page::seal_as (to disk)"}, value_.only(kFew),
         seal(&on_disk), sealed);
    if (size != kSmall.bytes) return;
    allocate(0);
    time_field<spillway_page_data>({"spillway_page_data", "Page::bytes"}, pages[0]);
    time_field<spillway_page_size>({"spillway_page_size", "Page::bytes"}, pages[0]);
  }

  void time_heaps() {
    Tasks task;
    Heaps heap;
    must(spillway_start_task(client_, task.data()));
    must(spillway_task_create_heap(task[0], nullptr, heap.data()));
    std::vector<void*> held(kMostCalls);
    const size_t size = value_.bytes;
    const auto allocate = [&](size_t i) {
      must(spillway_heap_allocate(heap[0], size, 0, &held[i]));
    };
    const auto deallocate = [&](size_t i) { spillway_heap_deallocate(heap[0], held[i], size, 0); };
    time({"spillway_heap_allocate", "TaskHeap::allocate"}, value_, allocate, {{}, deallocate});
    time({"spillway_heap_deallocate", "TaskHeap::deallocate"}, value_, deallocate, {allocate});
    time({"spillway_heap_reallocate", "TaskHeap::reallocate"}, value_,
         [&](size_t i) { must(spillway_heap_reallocate(heap[0], &held[i], size / 2, size, 0)); },
         {[&](size_t i) { must(spillway_heap_allocate(heap[0], size / 2, 0, &held[i])); },
          deallocate});
  }

  spillway_client* client_ = nullptr;
  std::vector<spillway_bytes> batch_;
  Value value_ = kSmall;
};

}  // namespace
}  // namespace spillway::calls

int main(int count, char** arguments) {
  return spillway::calls::drive<spillway::calls::CCalls>(count, arguments);
}
