#include <plasma/client.h>

#include "bench/peers/driver.hpp"

namespace spillway::bench {
namespace {

class PlasmaConnection {
 public:
  explicit PlasmaConnection(const char* socket) { check(client_.Connect(socket)); }

  void put(BlockId id, std::span<const std::byte> bytes) {
    const plasma::ObjectID object = object_id(id);
    std::shared_ptr<arrow::Buffer> buffer;
    check(client_.Create(object, static_cast<std::int64_t>(bytes.size()), nullptr, 0, &buffer));
    std::memcpy(buffer->mutable_data(), bytes.data(), bytes.size());
    check(client_.Seal(object));
    check(client_.Release(object));  // As a seal does in Spillway.
  }

  template <typename Visitor>
  void read(BlockId id, const Visitor& visit) {
    const plasma::ObjectID object = object_id(id);
    plasma::ObjectBuffer found;
    check(client_.Get(&object, 1, 0, &found));
    if (!found.data) fail(Code::kNotFound, "Plasma has no block " + std::to_string(id));
    visit(std::as_bytes(std::span(found.data->data(), found.data->size())));
    check(client_.Release(object));
  }

  void remove(BlockId id) { check(client_.Delete(object_id(id))); }

 private:
  static plasma::ObjectID object_id(BlockId id) {
    plasma::ObjectID object;
    std::memcpy(object.mutable_data(), Name(id).text().data(), plasma::kUniqueIDSize);
    return object;
  }
  static void check(const arrow::Status& status) {
    if (!status.ok()) fail(Code::kIo, "Plasma: " + status.ToString());
  }

  plasma::PlasmaClient client_;
};

}  // namespace
}  // namespace spillway::bench

int main(int argc, char** argv) {
  return spillway::bench::drive_peer<spillway::bench::PlasmaConnection>(argc, argv);
}
