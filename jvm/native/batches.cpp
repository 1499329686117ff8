// The native methods for batches, whose names and values come end to end.
#include <algorithm>
#include <vector>

#include "jvm/native/jni_support.hpp"

namespace spillway::jni {
namespace {

std::vector<spillway_bytes> cut(JNIEnv* env, const char* data, jint count, jintArray ends) {
  std::vector<jint> offsets(count + 1);
  env->GetIntArrayRegion(ends, 0, count, offsets.data() + 1);
  std::vector<spillway_bytes> pieces(count);
  for (jint i = 0; i < count; ++i)
    pieces[i] = {data + offsets[i], static_cast<std::size_t>(offsets[i + 1] - offsets[i])};
  return pieces;
}

// Throws the first failure that is no miss.
void throw_unless_missed(JNIEnv* env, jclass native, const std::vector<spillway_code>& codes,
                         bool waited) {
  const auto failed = std::ranges::find_if(codes, [&](spillway_code code) {
    return code != SPILLWAY_OK && code != (waited ? SPILLWAY_TIMED_OUT : SPILLWAY_NOT_FOUND);
  });
  if (failed != codes.end())
    fail(env, native, *failed, spillway_batch_message(failed - codes.begin()));
}

void put_many(JNIEnv* env, jclass native, jlong client, jint count, Name names, jintArray name_ends,
              jlong data, jintArray value_ends, jint level, jint flags, Name group, jlong ttl_ms) {
  const Text text(env, names);
  const Put put(env, level, flags, group, ttl_ms);
  succeeded(env, native,
            spillway_put_many(
                as<spillway_client>(client), count, cut(env, text.data(), count, name_ends).data(),
                cut(env, as<char>(data), count, value_ends).data(), put.options(), nullptr));
}

jintArray get_many(JNIEnv* env, jclass native, jlong client, jint count, Name names, jintArray ends,
                   jlong wait_ms, jlongArray native_views) {
  jintArray result = env->NewIntArray(count);
  if (result == nullptr) return nullptr;
  const Text text(env, names);
  std::vector<jlong> addresses(count);
  env->GetLongArrayRegion(native_views, 0, count, addresses.data());
  std::vector<spillway_view> views(count);
  std::vector<spillway_code> codes(count);
  spillway_get_options options;
  spillway_get_many(as<spillway_client>(client), count, cut(env, text.data(), count, ends).data(),
                    waiting(options, wait_ms), views.data(), codes.data());
  // Whatever comes of it, as Java releases them.
  for (jint i = 0; i < count; ++i) *as<spillway_view>(addresses[i]) = views[i];
  env->SetIntArrayRegion(result, 0, count, codes.data());
  throw_unless_missed(env, native, codes, wait_ms != SPILLWAY_NO_WAIT);
  return result;
}

jint remove_many(JNIEnv* env, jclass native, jlong client, jint count, Name names, jintArray ends) {
  const Text text(env, names);
  std::vector<spillway_code> codes(count);
  spillway_remove_many(as<spillway_client>(client), count,
                       cut(env, text.data(), count, ends).data(), codes.data());
  throw_unless_missed(env, native, codes, false);
  return static_cast<jint>(std::ranges::count(codes, SPILLWAY_OK));
}

jint prefetch(JNIEnv* env, jclass native, jlong client, jint count, Name names, jintArray ends) {
  const Text text(env, names);
  std::size_t started = 0;
  succeeded(env, native,
            spillway_prefetch(as<spillway_client>(client), count,
                              cut(env, text.data(), count, ends).data(), &started));
  return static_cast<jint>(started);
}

}  // namespace

void bind_batches(const Binder& bind) {
  bind("putMany", put_many);
  bind("getMany", get_many);
  bind("removeMany", remove_many);
  bind("prefetch", prefetch);
}

}  // namespace spillway::jni
