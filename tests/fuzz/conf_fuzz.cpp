#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>

#include "tests/fuzz/require.hpp"
#include "tools/settings/properties.hpp"
#include "tools/settings/settings.hpp"

namespace {

using namespace spillway;

Result<settings::Settings> from_file(std::string_view text) {
  return settings::resolve({}, [](const std::string&) { return std::nullopt; }, "fuzz.conf", text);
}

// All that reading the file comes to, as something to compare.
std::string outcome_of(std::string_view text) {
  const auto read = from_file(text);
  if (!read) return read.message();
  const coordinator::StoreConfig& config = read->config;
  const alloc::MemorySettings memory = config.memory.value_or(alloc::MemorySettings{});
  std::string outcome;
  for (const std::uint64_t number :
       {memory.on_heap, memory.off_heap, memory.reserved, config.spill.limit,
        config.max_blocks.value_or(0), config.unroll_threshold.value_or(0)}) {
    outcome += std::to_string(number) + " ";
  }
  outcome += std::to_string(memory.fraction) + std::to_string(memory.storage_fraction);
  for (const std::string& directory : config.spill_directories) outcome += "\n" + directory;
  for (const std::string& warning : read->warnings) outcome += "\n" + warning;
  return outcome;
}

std::string with_crlf(std::string_view text) {
  std::string saved;
  for (const char c : text) saved += c == '\n' ? std::string("\r\n") : std::string(1, c);
  return saved;
}

void check_line_numbers(std::string_view text) {
  const auto properties = settings::parse_properties(text);
  if (!properties) return;
  const auto breaks = std::ranges::count_if(text, [](char c) { return c == '\n' || c == '\r'; });
  std::size_t previous = 0;
  for (const settings::Property& property : *properties) {
    require(property.line > previous && property.line <= static_cast<std::size_t>(breaks) + 1);
    previous = property.line;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string text(data, data + size);
  check_line_numbers(text);

  const auto read = from_file(text);
  if (!read) {
    require(read.code() == Code::kInvalidArgument);
    // Only sizes that do not add up may have no single place to blame.
    require(read.message().starts_with("fuzz.conf:") || read.message().starts_with("--") ||
            read.message().starts_with("a memory size"));
  } else if (read->config.memory) {
    require(alloc::carve_up(*read->config.memory).ok());
  }

  // How an editor saved the file changes nothing.
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) return 0;
  const std::string outcome = outcome_of(text);
  require(outcome_of("\xef\xbb\xbf" + text) == outcome);
  if (text.find('\r') == std::string::npos) require(outcome_of(with_crlf(text)) == outcome);
  return 0;
}
