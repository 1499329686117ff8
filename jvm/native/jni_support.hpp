#pragma once

#include <jni.h>
#include <spillway/spillway.h>

#include <boost/container/small_vector.hpp>
#include <cstring>
#include <string>
#include <type_traits>

// What crosses between Java and C: text as UTF-8 bytes, handles as longs, and codes as exceptions.
namespace spillway::jni {

using Name = jbyteArray;
struct SupplierObject : _jobject {};
using Supplier = SupplierObject*;

// A copy of a byte array, which for a name is on the stack. Empty for null.
class Text {
 public:
  Text(JNIEnv* env, jbyteArray array) {
    if (array == nullptr) return;
    const jsize length = env->GetArrayLength(array);
    bytes_.resize(length, boost::container::default_init);
    env->GetByteArrayRegion(array, 0, length, reinterpret_cast<jbyte*>(bytes_.data()));
  }

  const char* data() const { return bytes_.data(); }
  std::size_t size() const { return bytes_.size(); }

 private:
  boost::container::small_vector<char, 256> bytes_;
};

// The fields of a PutOptions. It points into itself.
class Put {
 public:
  Put(JNIEnv* env, jint level, jint flags, Name group, jlong ttl_ms)
      : group_(env, group),
        options_{sizeof options_,
                 level,
                 static_cast<std::uint32_t>(flags),
                 group_.size() == 0 ? nullptr : group_.data(),
                 group_.size(),
                 0,
                 ttl_ms} {}
  Put(const Put&) = delete;
  Put& operator=(const Put&) = delete;

  const spillway_put_options* options() const { return &options_; }

 private:
  Text group_;
  spillway_put_options options_;
};

// Null for no wait, which is quicker.
inline const spillway_get_options* waiting(spillway_get_options& options, jlong wait_ms) {
  options = {sizeof options, wait_ms, 0};
  return wait_ms == SPILLWAY_NO_WAIT ? nullptr : &options;
}

inline jbyteArray bytes(JNIEnv* env, const char* terminated) {
  const auto length = static_cast<jsize>(std::strlen(terminated));
  jbyteArray array = env->NewByteArray(length);
  if (array != nullptr)
    env->SetByteArrayRegion(array, 0, length, reinterpret_cast<const jbyte*>(terminated));
  return array;
}

template <typename T>
T* as(jlong handle) {
  return reinterpret_cast<T*>(handle);
}

inline jlong handle_of(const void* pointer) { return reinterpret_cast<jlong>(pointer); }

// Leaves an exception pending.
inline void fail(JNIEnv* env, jclass native, spillway_code code, const char* reason) {
  if (jbyteArray message = bytes(env, reason); message != nullptr)
    env->CallStaticVoidMethod(native, env->GetStaticMethodID(native, "fail", "(I[B)V"), code,
                              message);
}

// Says whether the call succeeded. If not, an exception is pending.
inline bool succeeded(JNIEnv* env, jclass native, spillway_code code) {
  if (code != SPILLWAY_OK) fail(env, native, code, spillway_error_message());
  return code == SPILLWAY_OK;
}

// The same, but a miss throws nothing.
inline bool found(JNIEnv* env, jclass native, spillway_code code) {
  return code != SPILLWAY_NOT_FOUND && succeeded(env, native, code);
}

// Calls a function whose arguments begin with a client and a name.
template <typename Function, typename... Rest>
spillway_code named(JNIEnv* env, Function function, jlong client, Name name, Rest... rest) {
  const Text copy(env, name);
  return function(as<spillway_client>(client), copy.data(), copy.size(), rest...);
}

template <typename T>
constexpr const char* signature_of() {
  if constexpr (std::is_void_v<T>) return "V";
  if constexpr (std::is_same_v<T, bool>) return "Z";
  if constexpr (std::is_same_v<T, jint>) return "I";
  if constexpr (std::is_same_v<T, jlong>) return "J";
  if constexpr (std::is_same_v<T, jbyteArray>) return "[B";
  if constexpr (std::is_same_v<T, jintArray>) return "[I";
  if constexpr (std::is_same_v<T, Supplier>) return "Ljava/util/function/Supplier;";
  if constexpr (std::is_same_v<T, jlongArray>) return "[J";
  if constexpr (std::is_same_v<T, jobject>) return "Ljava/nio/ByteBuffer;";
}

// Binds static methods of one class. Their signatures come from the functions' types, so one that
// differs from its Java declaration fails the load.
class Binder {
 public:
  Binder(JNIEnv* env, jclass target) : env_(env), target_(target) {}

  template <typename Result, typename... Arguments>
  void operator()(std::string name, Result (*function)(JNIEnv*, jclass, Arguments...)) const {
    std::string signature =
        (std::string("(") + ... + signature_of<Arguments>()) + ")" + signature_of<Result>();
    const JNINativeMethod method{name.data(), signature.data(), reinterpret_cast<void*>(function)};
    if (env_->ExceptionCheck() == JNI_FALSE) env_->RegisterNatives(target_, &method, 1);
  }

 private:
  JNIEnv* env_;
  jclass target_;
};

void bind_batches(const Binder& bind);
void bind_views(const Binder& bind);
// For those. If it fails, an exception is pending.
bool find_buffer_fields(JNIEnv* env);

}  // namespace spillway::jni
