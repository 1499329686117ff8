#include <boost/container/static_vector.hpp>

#include "shm/client/session/access.hpp"
#include "shm/client/session/attachment.hpp"
#include "shm/client/write/name_claim.hpp"
#include "shm/client/write/put.hpp"
#include "shm/store/directory/directory.hpp"
#include "spillway/client.hpp"

namespace spillway {
namespace detail {
namespace {

// Returns the failure that ends the batch, if any.
Status put_all(Session& session, std::span<const NamedBytes> items, const PutOptions& options,
               std::vector<Status>& results) {
  // Their buckets and chains are fetched together, and the hook is asked once for them all.
  constexpr std::size_t kTogether = 32;
  constexpr std::uint64_t kBytesTogether = kMiB;
  boost::container::static_vector<store::NewBlock, kTogether> blocks;
  for (; !items.empty(); items = items.subspan(blocks.size())) {
    if (!results.empty() && session.interrupted()) return segment::Deadline::interruption();
    blocks.clear();
    for (std::uint64_t bytes = 0;
         blocks.size() < std::min(kTogether, items.size()) && bytes < kBytesTogether;) {
      const NamedBytes& item = items[blocks.size()];
      store::prefetch_bucket(session.segment,
                             blocks.emplace_back(new_block(session, item.name, options)).name);
      bytes += item.bytes.size();
    }
    for (const store::NewBlock& block : blocks) store::prefetch_chain(session.segment, block.name);
    for (std::size_t at = 0; at < blocks.size(); ++at) {
      const std::size_t done = put_in_one_turn(
          session, std::span(blocks.data(), blocks.size()).subspan(at), items.subspan(at), options);
      results.resize(results.size() + done);
      at += done;
      if (at == blocks.size()) break;
      if (ends_batch(
              results.emplace_back(put_block(session, blocks[at], items[at].bytes, options))))
        return results.back();
    }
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
