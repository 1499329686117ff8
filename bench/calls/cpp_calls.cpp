// Times each call of the C++ interface: spillway-cpp-calls --store NAME --blocks N

#include <cstring>
#include <map>

#include "bench/calls/timing.hpp"
#include "spillway/client.hpp"
#include "spillway/heap.hpp"
#include "spillway/typed.hpp"
#ifdef SPILLWAY_HAVE_LMDB
#include "bench/calls/lmdb_peer.hpp"
#endif

namespace spillway::calls {
namespace {

using std::size_t;

void must(const Status& status) { status.throw_if_error(); }
template <typename T>
void must(const Result<T>& result) {
  must(result.status());
}
template <typename T>
void must(const std::vector<T>& outcomes) {
  for (const T& outcome : outcomes) must(outcome);
}

// One for each call of a round.
template <typename Handle>
struct Handles : std::vector<std::optional<Handle>> {
  Handles() { this->resize(kMostCalls); }
  auto drop() {
    return [this](size_t i) { (*this)[i].reset(); };
  }
};

class CppCalls : Subject, Table {
 public:
  explicit CppCalls(std::span<char*> arguments) : Subject(arguments), Table("C++") {}

  void run() {
    time_lmdb();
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
  std::span<const std::byte> data() const { return std::span(bytes).first(value_.bytes); }
  std::span<const std::string> batch() const { return std::span(names).first(value_.count); }
  auto put(const PutOptions& options = {}) {
    return [this, options](size_t i) { must(client_.put(names[i], data(), options)); };
  }
  auto remove() {
    return [this](size_t i) { must(client_.remove(names[i])); };
  }
  template <typename Work>
  void with_blocks(const PutOptions& options, const Work& work) {
    for (size_t i = 0; i < value_.count; ++i) put(options)(i);
    work();
    must(client_.remove_many(batch()));
  }

  void time_lmdb() {
#ifdef SPILLWAY_HAVE_LMDB
    LmdbPeer peer(blocks);
    const auto get = [&](size_t i) { peer.get(names[i], true); };
    const auto erase = [&](size_t i) { peer.remove(names[i]); };
    lmdb_[{"get (miss)", 0}] = measure(kNoValue, [&](size_t i) { peer.get(names[i], false); });
    lmdb_[{"get (any block)", 0}] =
        measure(kNoValue, [&](size_t i) { peer.get(drawn[i], true); }, {draw()});
    for (const Value& value : {kSmall, kLarge}) {
      const auto insert = [&](size_t i) {
        peer.put(names[i], std::span(bytes).first(value.bytes));
      };
      lmdb_[{"put", value.bytes}] = measure(value, insert, {{}, erase});
      lmdb_[{"remove", value.bytes}] = measure(value, erase, {insert});
      for (size_t i = 0; i < value.count; ++i) insert(i);
      lmdb_[{"get", value.bytes}] = measure(value, get);
      for (size_t i = 0; i < value.count; ++i) erase(i);
    }
#endif
  }
  template <typename Call>
  void beside_lmdb(const char* method, const Value& value, const Call& call,
                   const Around& around = {}) {
    const auto peer = lmdb_.find({method, value.bytes});
    print(method, value, measure(value, call, around),
          peer == lmdb_.end() ? std::nullopt : std::optional(peer->second));
  }

  void time_looking() {
    Handles<Client> clients;
    const auto attach = [&](size_t i) { clients[i] = Client::attach(store).value(); };
    time("attach", kNoValue.only(kFew), attach, {{}, clients.drop()});
    time("~Client", kNoValue.only(kFew), clients.drop(), {attach});
    time("store", kNoValue, [&](size_t) { use(client_.store()); });
    time("store_id", kNoValue, [&](size_t) { use(client_.store_id()); });
    time("report", kNoValue.only(1), [&](size_t) { must(client_.report()); });
    if (client_.flush())  // Only a persistent store has it.
      time("flush", kNoValue.only(1), [&](size_t) { must(client_.flush()); });
    beside_lmdb("get (miss)", kNoValue, [&](size_t i) { use(client_.get(names[i])); });
    beside_lmdb("get (any block)", kNoValue, [&](size_t i) { must(client_.get(drawn[i])); },
                {draw()});
    time("contains (miss)", kNoValue, [&](size_t i) { use(client_.contains(names[i])); });
    with_blocks({.group = kGroup, .owned = true}, [&] {
      time("contains", kNoValue, [&](size_t i) { use(client_.contains(names[i])); });
      time("info", kNoValue, [&](size_t i) { must(client_.info(names[i])); });
      time_batch("list", kNoValue, [&] { must(client_.list(kGroup)); });
      time_batch("prefetch", kNoValue, [&] { must(client_.prefetch(names)); });
      const Client second = Client::attach(store).value();
      const auto own = [&](size_t i) { must(second.own(names[i])); };
      const auto disown = [&](size_t i) { must(second.disown(names[i])); };
      time("own", kNoValue, own, {{}, disown});
      time("disown", kNoValue, disown, {own});
    });
  }

  void time_groups() {
    time_batch("remove_group", kNoValue, [&] { must(client_.remove_group(kGroup)); },
               {put({.group = kGroup})});
    time_batch("remove_prefix", kNoValue, [&] { must(client_.remove_prefix(kPrefix)); }, {put()});
    time("expect_blocks", kNoValue, [&](size_t i) { must(client_.expect_blocks(kGroup, i + 1)); });
    must(client_.expect_blocks(kGroup, 0));
    time("lease_group", kNoValue,
         [&](size_t) { must(client_.lease_group("calls-leased", Timeout(100))); });
  }

  void time_puts() {
    beside_lmdb("put", value_, put(), {{}, remove()});
    beside_lmdb("remove", value_, remove(), {put()});
    with_blocks({}, [&] { time("put (replace)", value_, put({.replace = true})); });
    std::vector<NamedBytes> items;
    for (const std::string& name : batch()) items.push_back({name, data()});
    time_batch("put_many", value_, [&] { must(client_.put_many(items)); }, {{}, remove()});
    time_batch("remove_many", value_, [&] { must(client_.remove_many(batch())); }, {put()});
    time("put_array", value_, [&](size_t i) { must(put_array(client_, names[i], data())); },
         {{}, remove()});
  }

  void time_gets() {
    const Client::Compute compute = [&](Claim claim) {
      Writer writer = claim.create(value_.bytes).value();
      std::memcpy(writer.bytes().data(), bytes.data(), value_.bytes);
      return writer.seal_to_view();
    };
    const auto get_or_compute = [&](size_t i) { must(client_.get_or_compute(names[i], compute)); };
    time("get_or_compute (miss)", value_, get_or_compute, {{}, remove()});
    with_blocks({.type = type_tag<std::byte>()}, [&] {
      time("get_array", value_, [&](size_t i) { must(get_array<std::byte>(client_, names[i])); });
    });
    with_blocks({}, [&] {
      beside_lmdb("get", value_, [&](size_t i) { use(client_.get(names[i])->bytes()); });
      time("hold", value_, [&](size_t i) { must(client_.hold(names[i])); });
      time_batch("get_many", value_, [&] { must(client_.get_many(batch())); });
      time("get_or_compute", value_, get_or_compute);
      time_readers();
    });
  }

  void time_readers() {
    Handles<StreamReader> readers;
    const auto open = [&](size_t i) { readers[i] = client_.open_stream(names[i]).value(); };
    const Around opened{open, readers.drop()};
    time("open_stream", value_, open, {{}, readers.drop()});
    time(
        "StreamReader::read", value_,
        [&](size_t i) { must(readers[i]->read(std::span(bytes).first(value_.bytes))); }, opened);
    if (value_.bytes != kSmall.bytes) return;
    time("StreamReader::seek", kNoValue, [&](size_t i) { must(readers[i]->seek(i)); }, opened);
    time(
        "StreamReader::position", kNoValue, [&](size_t i) { use(readers[i]->position()); }, opened);
    time("StreamReader::size", kNoValue, [&](size_t i) { use(readers[i]->size()); }, opened);
    time("StreamReader::type", kNoValue, [&](size_t i) { use(readers[i]->type()); }, opened);
    time("StreamReader::~StreamReader", kNoValue, readers.drop(), {open});
  }

  void time_writers() {
    Handles<Writer> writers;
    const auto create = [&](size_t i) {
      writers[i] = client_.create(names[i], value_.bytes).value();
    };
    const Around created{create, writers.drop()};
    const Around sealed{create, both(writers.drop(), remove())};
    time("create", value_, create, {{}, writers.drop()});
    time("Writer::seal", value_, [&](size_t i) { must(writers[i]->seal()); }, sealed);
    time(
        "Writer::seal_to_view", value_, [&](size_t i) { must(writers[i]->seal_to_view()); },
        sealed);
    time("Writer::~Writer", value_, writers.drop(), {create});
    if (value_.bytes != kSmall.bytes) return;
    time("Writer::shrink", kNoValue, [&](size_t i) { must(writers[i]->shrink(1)); }, created);
    time("Writer::bytes", kNoValue, [&](size_t i) { use(writers[i]->bytes()); }, created);
    time(
        "Writer::in_shared_memory", kNoValue,
        [&](size_t i) { use(writers[i]->in_shared_memory()); }, created);
  }

  void time_streams() {
    Handles<StreamWriter> streams;
    const Value few = value_.only(kFew);
    const auto create = [&](size_t i) { streams[i] = client_.create_stream(names[i]).value(); };
    const auto write = [&](size_t i) { must(streams[i]->write(data())); };
    const Around created{create, streams.drop()};
    const Around sealed{both(create, write), both(streams.drop(), remove())};
    time("StreamWriter::write", few, write, created);
    time("StreamWriter::seal", few, [&](size_t i) { must(streams[i]->seal()); }, sealed);
    time(
        "StreamWriter::seal_to_view", few, [&](size_t i) { must(streams[i]->seal_to_view()); },
        sealed);
    if (value_.bytes != kSmall.bytes) return;
    time("create_stream", kNoValue.only(kFew), create, {{}, streams.drop()});
    time("StreamWriter::~StreamWriter", kNoValue.only(kFew), streams.drop(), {create});
    create(0);
    time("StreamWriter::size", kNoValue, [&](size_t) { use(streams[0]->size()); });
    time("StreamWriter::written", kNoValue, [&](size_t) { use(streams[0]->written()); });
  }

  static Consumer consumer_of(Task& task) {
    return task.add_consumer([](std::uint64_t) { return Status(); }).value();
  }

  void time_tasks() {
    Handles<Task> tasks;
    const auto start = [&](size_t i) { tasks[i] = client_.start_task().value(); };
    time("start_task", kNoValue, start, {{}, tasks.drop()});
    time("Task::end", kNoValue, [&](size_t i) { must(tasks[i]->end()); }, {start, tasks.drop()});
    time("Task::~Task", kNoValue, tasks.drop(), {start});
    Task task = client_.start_task().value();
    time("Task::held", kNoValue, [&](size_t) { use(task.held()); });
    time("Task::share", kNoValue, [&](size_t) { must(task.share()); });
    Handles<Consumer> consumers;
    const auto add = [&](size_t i) { consumers[i] = consumer_of(task); };
    time("Task::add_consumer", kNoValue.only(kFew), add, {{}, consumers.drop()});
    time("Consumer::~Consumer", kNoValue.only(kFew), consumers.drop(), {add});
    add(0);
    time("Consumer::held", kNoValue, [&](size_t) { use(consumers[0]->held()); });

    Handles<TaskHeap> heaps;
    const auto create = [&](size_t i) { heaps[i] = TaskHeap::create(task).value(); };
    time("TaskHeap::create", kNoValue.only(kFew), create, {{}, heaps.drop()});
    time("TaskHeap::~TaskHeap", kNoValue.only(kFew), heaps.drop(), {create});
    create(0);
    time("TaskHeap::size", kNoValue, [&](size_t) { use(heaps[0]->size()); });
    time("TaskHeap::trim", kNoValue, [&](size_t) { heaps[0]->trim(); });
  }

  template <typename Payer>
  void time_charges(Payer& payer, const std::string& type) {
    const auto reserve = [&](size_t) { must(payer.reserve_up_to(value_.bytes)); };
    const auto release = [&](size_t) { must(payer.release(value_.bytes)); };
    time((type + "::reserve_up_to").c_str(), value_, reserve, {{}, release});
    time((type + "::release").c_str(), value_, release, {reserve});
    Handles<Page> pages;
    time((type + "::allocate").c_str(), value_,
         [&](size_t i) { pages[i] = payer.allocate(value_.bytes).value(); }, {{}, pages.drop()});
  }

  void time_pages() {
    Task task = client_.start_task().value();
    Consumer consumer = consumer_of(task);
    time_charges(task, "Task");
    time_charges(consumer, "Consumer");
    time("Task::require", value_, [&](size_t i) { must(task.require((i + 1) * value_.bytes)); },
         {{}, [&](size_t) { must(task.require(0)); }});
    Handles<Page> pages;
    const auto allocate = [&](size_t i) { pages[i] = task.allocate(value_.bytes).value(); };
    time("Page::~Page", value_, pages.drop(), {allocate});
    time("Page::seal_as", value_, [&](size_t i) { must(pages[i]->seal_as(names[i])); },
         {allocate, remove()});
    time("Page::seal_as (to disk)", value_.only(kFew),
         [&](size_t i) { must(pages[i]->seal_as(names[i], {.level = Level::kDiskOnly})); },
         {allocate, remove()});
    if (value_.bytes != kSmall.bytes) return;
    allocate(0);
    time("Page::bytes", kNoValue, [&](size_t) { use(pages[0]->bytes()); });
  }

  void time_heaps() {
    Task task = client_.start_task().value();
    const TaskHeap heap = TaskHeap::create(task).value();
    std::pmr::memory_resource* const resource = heap.resource();
    std::vector<void*> held(kMostCalls);
    const size_t size = value_.bytes;
    const auto allocate = [&](size_t i) { held[i] = resource->allocate(size); };
    const auto deallocate = [&](size_t i) { resource->deallocate(held[i], size); };
    time("TaskHeap::allocate", value_, allocate, {{}, deallocate});
    time("TaskHeap::deallocate", value_, deallocate, {allocate});
    time("TaskHeap::reallocate", value_,
         [&](size_t i) { held[i] = heap.reallocate(held[i], size / 2, size); },
         {[&](size_t i) { held[i] = resource->allocate(size / 2); }, deallocate});
  }

  const Client client_ = Client::attach(store).value();
  Value value_ = kSmall;
  std::map<std::pair<std::string, size_t>, Figures> lmdb_;
};

}  // namespace
}  // namespace spillway::calls

int main(int count, char** arguments) {
  return spillway::calls::drive<spillway::calls::CppCalls>(count, arguments);
}
