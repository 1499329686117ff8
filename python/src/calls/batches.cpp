#include <algorithm>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "python/src/codec/decoding.hpp"
#include "python/src/codec/parts.hpp"
#include "python/src/interpreter/bindings.hpp"
#include "python/src/interpreter/signals.hpp"
#include "shm/client/read/resident_views.hpp"

// A name's failure is returned, as the exception that the single call would have raised.
namespace spillway::python {
namespace {

struct NamedValue {
  NamedValue(std::string_view its_name, nb::handle value)
      : name(its_name), parts(value, Parts::Encoding::kWhateverItTakes) {}

  std::string_view name;
  Parts parts;
};

// Client::put_many() takes blocks of one type, each in one piece. So this cuts the values into runs
// of a type and joins their pieces, but puts large ones singly, which spares them that copy.
class ValueBatch {
 public:
  ValueBatch(const Client& client, const PutOptions& options)
      : client_(client), options_(options) {}

  // Needs no GIL.
  std::vector<Status> put(const std::deque<NamedValue>& values) && {
    LongWork work;
    Status fatal;
    while (fatal && results_.size() < values.size()) {
      put_next_run(values);
      fatal = ends_all(results_.back()) ? results_.back() : work.between_steps();
    }
    results_.resize(values.size(), fatal);
    return std::move(results_);
  }

 private:
  static constexpr std::uint64_t kLargestJoined = 32 * kKiB;
  static constexpr std::uint64_t kLargestRun = kMiB;

  static bool ends_all(const Status& status) {
    return status.code() == Code::kInterrupted || status.code() == Code::kTimedOut ||
           status.code() == Code::kNoStore;
  }

  void put_next_run(const std::deque<NamedValue>& values) {
    const std::size_t first = results_.size();
    options_.type = values[first].parts.type();
    std::size_t end = first;
    std::uint64_t size = 0;
    for (; end < values.size() && size < kLargestRun; ++end) {
      if (values[end].parts.type() != options_.type || values[end].parts.size() > kLargestJoined)
        break;
      size += values[end].parts.size();
    }
    if (end == first) {
      results_.push_back(values[first].parts.put(client_, values[first].name, options_));
      return;
    }
    if (joined_.size() < size) joined_.resize(size);
    std::span<std::byte> scratch = joined_;
    std::vector<NamedBytes> run;
    run.reserve(end - first);
    for (std::size_t index = first; index < end; ++index) {
      const NamedValue& value = values[index];
      run.push_back({value.name, value.parts.in_one_piece(scratch)});
      scratch = scratch.subspan(value.parts.size());
    }
    for (Status& result : client_.put_many(run, options_)) results_.push_back(std::move(result));
  }

  const Client& client_;
  PutOptions options_;
  std::vector<std::byte> joined_;
  std::vector<Status> results_;
};

// A long list takes a while to convert, too.
void hear_signals() {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

// An interruption ends the whole call, and is no name's result.
template <typename Call>
auto results_without_gil(const Call& call) {
  auto results = [&] {
    const GilReleased released;
    return call();
  }();
  check(Status());
  for (const auto& result : results) {
    if (result.code() == Code::kInterrupted) check(Status(Code::kInterrupted, "interrupted"));
  }
  return results;
}

nb::list none_or_exceptions(const std::vector<Status>& results) {
  nb::list list;
  for (const Status& result : results) {
    hear_signals();
    list.append(result ? nb::none() : to_exception(result));
  }
  return list;
}

// Tuples, because other threads could free what a list holds.
nb::list put_many(const Client& client, const nb::tuple& names, const nb::tuple& objects,
                  const nb::tuple& options) {
  const PutOptions settings = to_put_options(options);
  std::deque<NamedValue> values;
  for (std::size_t index = 0; index < names.size(); ++index) {
    hear_signals();
    values.emplace_back(utf8(names[index]), objects[index]);
  }
  return none_or_exceptions(
      results_without_gil([&] { return ValueBatch(client, settings).put(values); }));
}

// For the names that were not resident, each once. Fills in `views`, and returns the failures.
nb::dict get_the_rest(const Client& client, const nb::tuple& names, const GetOptions& options,
                      std::span<std::optional<View>> views) {
  std::vector<std::string> texts;
  std::vector<std::size_t> places;
  std::unordered_set<std::string_view> seen;
  for (std::size_t index = 0; index < views.size(); ++index) {
    if (views[index] || !seen.insert(utf8(names[index])).second) continue;
    texts.emplace_back(utf8(names[index]));
    places.push_back(index);
  }
  nb::dict failures;
  if (texts.empty()) return failures;
  auto results = results_without_gil([&] { return client.get_many(texts, options); });
  for (std::size_t index = 0; index < results.size(); ++index) {
    if (results[index]) {
      views[places[index]] = *std::move(results[index]);
    } else if (results[index].code() != Code::kNotFound) {
      failures[names[places[index]]] = to_exception(results[index].status());
    }
  }
  return failures;
}

// Asks for the start of a block, shortly before it is decoded.
void fetch_ahead(const std::optional<View>& view) {
  constexpr std::size_t kCacheLine = 64;
  if (!view) return;
  const std::size_t wanted = view->type() == kRawBytes ? kKiB : 2 * kCacheLine;
  const auto bytes = view->bytes();
  for (std::size_t at = 0; at < std::min(wanted, bytes.size()); at += kCacheLine)
    __builtin_prefetch(&bytes[at]);
}

// Returns two dicts by name: the values, or if any name failed, the failures. A miss is in neither.
nb::tuple get_many(const Client& client, const nb::tuple& names, nb::handle wait, bool shared_only,
                   bool copy, bool writable, bool allow_pickle) {
  const GetOptions options{.wait = to_timeout(wait), .shared_only = shared_only};
  std::vector<std::string_view> texts;
  texts.reserve(names.size());
  for (const nb::handle name : names) texts.push_back(utf8(name));
  auto views = [&] {
    const GilReleased released;
    return detail::resident_views(client, texts);
  }();
  check(Status());
  const nb::dict failures = get_the_rest(client, names, options, views);
  nb::dict values;
  if (!failures.empty()) return nb::make_tuple(values, failures);

  constexpr std::size_t kBetweenSignals = 32;
  constexpr std::size_t kAhead = 4;
  const Reading reading{copy, writable, allow_pickle};
  for (std::size_t index = 0; index < views.size(); ++index) {
    if (index % kBetweenSignals == 0) hear_signals();
    if (index + kAhead < views.size()) fetch_ahead(views[index + kAhead]);
    if (!views[index]) continue;
    const nb::handle name = names[index];
    const nb::object value = decode(name, *std::move(views[index]), reading);
    if (PyDict_SetItem(values.ptr(), name.ptr(), value.ptr()) != 0) throw nb::python_error();
  }
  return nb::make_tuple(values, failures);
}

nb::list remove_many(const Client& client, const nb::list& names) {
  const std::vector<std::string> texts = to_names(names);
  return none_or_exceptions(results_without_gil([&] { return client.remove_many(texts); }));
}

}  // namespace

void bind_batches(nb::class_<Client>& client) {
  client.def("put_many", put_many)
      .def("get_many", get_many, nb::arg(), kAny, nb::arg(), nb::arg(), nb::arg(), nb::arg())
      .def("remove_many", remove_many);
}

}  // namespace spillway::python
