// The native methods that pin blocks, and those that work on the buffers lent of them.
#include <array>
#include <limits>

#include "jvm/native/jni_support.hpp"

namespace spillway::jni {
namespace {

// Of java.nio.Buffer, which is never unloaded.
struct BufferFields {
  jfieldID address;
  jfieldID capacity;
  jfieldID limit;
} buffer_fields;

// As its namesake in Java has it.
struct NativeView {
  spillway_view view;
  std::array<char, 255> name;
};
static_assert(offsetof(NativeView, name) == 64);

struct Computation {
  JNIEnv* env;
  jclass native;
  Supplier supplier;
};

// What Java throws stays pending, while the library gives up the claim.
spillway_code compute(void* context, spillway_claim* claim, spillway_view* view) {
  const auto& [env, native, supplier] = *static_cast<Computation*>(context);
  auto* const writer = as<spillway_writer>(env->CallStaticLongMethod(
      native, env->GetStaticMethodID(native, "compute", "(Ljava/util/function/Supplier;J)J"),
      supplier, handle_of(claim)));
  if (env->ExceptionCheck() == JNI_TRUE) return SPILLWAY_IO;
  const spillway_code sealed = spillway_writer_seal(writer, view);
  spillway_writer_free(writer);
  return sealed;
}

void get_or_compute(JNIEnv* env, jclass native, jlong client, Name name, Supplier supplier,
                    jlong wait_ms, jlong view, jint level, jint flags, Name group, jlong ttl_ms) {
  const Put put(env, level, flags, group, ttl_ms);
  Computation computation{env, native, supplier};
  const spillway_code code = named(env, spillway_get_or_compute, client, name, compute,
                                   &computation, put.options(), wait_ms, as<spillway_view>(view));
  if (code != SPILLWAY_OK && env->ExceptionCheck() == JNI_FALSE) succeeded(env, native, code);
}

void take_capacity(JNIEnv* env, jclass, jobject buffer) {
  env->SetIntField(buffer, buffer_fields.capacity, 0);
}

void bind_buffers(const Binder& bind) {
  bind(
      "wrap", +[](JNIEnv* env, jclass, jlong address, jint size) {
        return env->NewDirectByteBuffer(as<void>(address), size);
      });
  bind(
      "addressOf", +[](JNIEnv* env, jclass, jobject buffer) {
        return handle_of(env->GetDirectBufferAddress(buffer));
      });
  bind(
      "aim", +[](JNIEnv* env, jclass, jobject buffer, jlong address) {
        env->SetLongField(buffer, buffer_fields.address, address);
        env->SetIntField(buffer, buffer_fields.capacity, std::numeric_limits<jint>::max());
        env->SetIntField(buffer, buffer_fields.limit, std::numeric_limits<jint>::max());
      });
  bind("takeCapacity", take_capacity);
}

}  // namespace

bool find_buffer_fields(JNIEnv* env) {
  jclass type = env->FindClass("java/nio/Buffer");
  const auto find = [&](jfieldID& field, const char* name, const char* signature) {
    field = env->GetFieldID(type, name, signature);
    return field != nullptr;
  };
  return find(buffer_fields.address, "address", "J") &&
         find(buffer_fields.capacity, "capacity", "I") && find(buffer_fields.limit, "limit", "I");
}

void bind_views(const Binder& bind) {
  bind_buffers(bind);
  bind(
      "newView", +[](JNIEnv* env, jclass native) {
        const auto* view = new (std::nothrow) NativeView();
        if (view == nullptr) fail(env, native, SPILLWAY_NO_MEMORY, "this process is out of memory");
        return handle_of(view);
      });
  bind(
      "freeView", +[](JNIEnv*, jclass, jlong view) {
        spillway_view_release(as<spillway_view>(view));
        delete as<NativeView>(view);
      });
  bind(
      "get", +[](JNIEnv* env, jclass native, jlong client, jlong name, jint length, jlong wait_ms,
                 jlong view) {
        spillway_get_options options;
        return found(env, native,
                     spillway_get(as<spillway_client>(client), as<char>(name), length,
                                  waiting(options, wait_ms), as<spillway_view>(view)));
      });
  bind("getOrCompute", get_or_compute);
  bind(
      "createFromClaim", +[](JNIEnv* env, jclass native, jlong claim, jint size) {
        spillway_writer* writer = nullptr;
        succeeded(env, native,
                  spillway_claim_create(as<spillway_claim>(claim), size, nullptr, &writer));
        return handle_of(writer);
      });
  bind(
      "releaseView", +[](JNIEnv* env, jclass native, jlong view, jobject slice) {
        if (slice != nullptr) take_capacity(env, native, slice);
        spillway_view_release(as<spillway_view>(view));
      });
}

}  // namespace spillway::jni
