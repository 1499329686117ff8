#include "shm/client/access.hpp"
#include "shm/client/attachment.hpp"
#include "shm/client/write/put.hpp"
#include "shm/store/directory.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

// Returns the failure that ends the batch, if any.
Status put_all(Session& session, std::span<const NamedBytes> items, const PutOptions& options,
               std::vector<Status>& results) {
  // Far enough for a bucket to arrive from memory before its put.
  constexpr std::size_t kAhead = 2;
  // The hook reads a clock, which would be much of a small put.
  constexpr std::uint64_t kBytesPerAsking = 256 * kKiB;
  std::uint64_t unasked = 0;
  for (std::size_t at = 0; at < items.size(); ++at) {
    if (at + kAhead < items.size() && items[at + kAhead].name.size() <= kMaxNameLength)
      store::prefetch_bucket(session.segment, store::Name(items[at + kAhead].name));
    if (unasked >= kBytesPerAsking) {
      if (session.interrupted()) return segment::Deadline::interruption();
      unasked = 0;
    }
    unasked += items[at].bytes.size() + kKiB;
    results.push_back(put_block(session, items[at].name, items[at].bytes, options));
    if (ends_batch(results.back())) return results.back();
  }
  return {};
}

}  // namespace
}  // namespace detail

std::vector<Status> Client::put_many(std::span<const NamedBytes> blocks,
                                     const PutOptions& options) const {
  std::vector<Status> results;
  results.reserve(blocks.size());
  const auto session = attachment_->session();
  const Status failure =
      session ? detail::put_all(**session, blocks, options, results) : session.status();
  results.resize(blocks.size(), failure);
  return results;
}

}  // namespace spillway
