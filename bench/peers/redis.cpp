#include <hiredis/hiredis.h>

#include <memory>

#include "bench/peers/driver.hpp"

namespace spillway::bench {
namespace {

// One command at a time: like the others, it has each answer before it asks again.
class RedisConnection {
 public:
  explicit RedisConnection(const char* socket) : context_(redisConnectUnix(socket), &redisFree) {
    if (!context_ || context_->err != 0) fail(Code::kIo, "cannot connect to Redis");
    context_->reader->maxbuf = 0;  // Keeps its buffer between large replies.
  }

  void put(BlockId id, std::span<const std::byte> bytes) { call("SET", id, bytes); }

  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) {
    const Reply reply = call("GET", id);
    visit(std::as_bytes(std::span(reply->str, reply->len)));
  }

  void remove(BlockId id) {
    if (call("DEL", id)->integer != 1) {
      fail(Code::kNotFound, "Redis has no block " + std::to_string(id));
    }
  }

 private:
  using Reply = std::unique_ptr<redisReply, void (*)(void*)>;

  Reply call(std::string_view command, BlockId id, std::span<const std::byte> value = {}) {
    const Name name(id);
    std::array words{command.data(), name.text().data(),
                     reinterpret_cast<const char*>(value.data())};
    const std::array lengths{command.size(), name.text().size(), value.size()};
    void* const answer =
        redisCommandArgv(context_.get(), value.empty() ? 2 : 3, words.data(), lengths.data());
    Reply reply(static_cast<redisReply*>(answer), &freeReplyObject);
    if (!reply) fail(Code::kIo, std::string("Redis: ") + context_->errstr);
    if (reply->type == REDIS_REPLY_ERROR) fail(Code::kIo, std::string("Redis: ") + reply->str);
    return reply;
  }

  std::unique_ptr<redisContext, void (*)(redisContext*)> context_;
};

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  return spillway::bench::drive_peer<spillway::bench::RedisConnection>(argc, argv);
}
