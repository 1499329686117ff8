#pragma once

#include <gmock/gmock.h>

#include <string>

#include "spillway/spillway.h"
#include "tests/support/test_store.hpp"

#define EXPECT_C_OK(call) EXPECT_EQ(call, SPILLWAY_OK) << spillway_error_message()
#define ASSERT_C_OK(call) ASSERT_EQ(call, SPILLWAY_OK) << spillway_error_message()

namespace spillway::testing {

// A struct of the C interface, zeroed but for its size.
template <typename Struct>
Struct sized() {
  Struct made{};
  made.struct_size = sizeof made;
  return made;
}

inline std::string text_and_release(spillway_view& view) {
  std::string text(static_cast<const char*>(view.data), view.size);
  spillway_view_release(&view);
  return text;
}

inline ::testing::AssertionResult fails(spillway_code code, spillway_code wanted,
                                        const std::string& words) {
  const std::string message = spillway_error_message();
  if (code == wanted && message.find(words) != std::string::npos)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "code " << code << ": " << message;
}
inline ::testing::AssertionResult refused(spillway_code code, const std::string& words) {
  return fails(code, SPILLWAY_INVALID_ARGUMENT, words);
}

class FromC : public ::testing::Test {
 protected:
  void SetUp() override {
    const spillway_attach_options options = attach_options();
    ASSERT_C_OK(spillway_attach(&options, &client));
  }
  // A handle that a test or the library has leaked would keep its slot.
  void TearDown() override {
    spillway_detach(client);
    EXPECT_TRUE(eventually([&] { return store.report().workers.empty(); }));
  }

  spillway_attach_options attach_options() const {
    auto options = sized<spillway_attach_options>();
    options.store = store.name().data();
    options.store_length = store.name().size();
    return options;
  }
  spillway_code put(std::string_view name, std::string_view value,
                    const spillway_put_options* options = nullptr) const {
    return spillway_put(client, name.data(), name.size(), value.data(), value.size(), options);
  }
  std::string get(std::string_view name) const {
    spillway_view view;
    const spillway_code code = spillway_get(client, name.data(), name.size(), nullptr, &view);
    return code == SPILLWAY_OK ? text_and_release(view) : "code " + std::to_string(code);
  }

  TestStore store{8 * kMiB};
  spillway_client* client = nullptr;
};

}  // namespace spillway::testing
