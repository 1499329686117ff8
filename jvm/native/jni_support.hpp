#pragma once

#include <jni.h>
#include <spillway/spillway.h>

#include <cstring>
#include <string>
#include <type_traits>

// What crosses between Java and C: text as UTF-8 bytes, handles as longs, and codes as exceptions.
namespace spillway::jni {

// Empty for null.
inline std::string text(JNIEnv* env, jbyteArray array) {
  if (array == nullptr) return {};
  std::string copy(static_cast<std::size_t>(env->GetArrayLength(array)), '\0');
  env->GetByteArrayRegion(array, 0, static_cast<jsize>(copy.size()),
                          reinterpret_cast<jbyte*>(copy.data()));
  return copy;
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

// Says whether the call succeeded. If not, an exception is pending.
inline bool succeeded(JNIEnv* env, jclass native, spillway_code code) {
  if (code == SPILLWAY_OK) return true;
  if (jbyteArray message = bytes(env, spillway_error_message()); message != nullptr)
    env->CallStaticVoidMethod(native, env->GetStaticMethodID(native, "fail", "(I[B)V"), code,
                              message);
  return false;
}

// The same, but a miss throws nothing.
inline bool found(JNIEnv* env, jclass native, spillway_code code) {
  return code != SPILLWAY_NOT_FOUND && succeeded(env, native, code);
}

template <typename T>
constexpr const char* signature_of() {
  if constexpr (std::is_void_v<T>) return "V";
  if constexpr (std::is_same_v<T, bool>) return "Z";
  if constexpr (std::is_same_v<T, jint>) return "I";
  if constexpr (std::is_same_v<T, jlong>) return "J";
  if constexpr (std::is_same_v<T, jbyteArray>) return "[B";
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

}  // namespace spillway::jni
