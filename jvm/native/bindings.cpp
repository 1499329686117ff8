// The native methods of spillway.Native, each a call or two of the C interface. The Java side sees
// to it that a handle is alive, and that a range lies within its buffer.
#include "jvm/native/jni_support.hpp"
#include "shm/client/compute/computations.hpp"

namespace spillway::jni {
namespace {

int thread_is_interrupted(void* machine) {
  JNIEnv* env = nullptr;
  if (static_cast<JavaVM*>(machine)->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_10) !=
          JNI_OK ||
      env->PushLocalFrame(2) != JNI_OK) {
    return 0;
  }
  jclass type = env->FindClass("java/lang/Thread");
  jobject thread = env->CallStaticObjectMethod(
      type, env->GetStaticMethodID(type, "currentThread", "()Ljava/lang/Thread;"));
  const bool interrupted =
      env->ExceptionCheck() == JNI_TRUE ||
      env->CallBooleanMethod(thread, env->GetMethodID(type, "isInterrupted", "()Z")) == JNI_TRUE;
  env->PopLocalFrame(nullptr);
  return interrupted ? 1 : 0;
}

jlong attach(JNIEnv* env, jclass native, Name store, jlong timeout_ms) {
  const Text name(env, store);
  JavaVM* machine = nullptr;
  env->GetJavaVM(&machine);
  spillway_attach_options options{};
  options.struct_size = sizeof options;
  options.store = store == nullptr ? nullptr : name.data();
  options.store_length = name.size();
  options.timeout_ms = timeout_ms;
  options.context = machine;
  options.interrupted = thread_is_interrupted;
  spillway_client* client = nullptr;
  succeeded(env, native, spillway_attach(&options, &client));
  return handle_of(client);
}

template <typename Writer, auto kCreate>
jlong create(JNIEnv* env, jclass native, jlong client, Name name, jlong size, jint level,
             jint flags, Name group, jlong ttl_ms) {
  const Put put(env, level, flags, group, ttl_ms);
  Writer* writer = nullptr;
  succeeded(env, native, named(env, kCreate, client, name, size, put.options(), &writer));
  return handle_of(writer);
}

template <typename T, auto kFree>
void free_handle(JNIEnv*, jclass, jlong handle) {
  kFree(as<T>(handle));
}

template <typename T, auto kRead>
jlong read_field(JNIEnv*, jclass, jlong handle) {
  if constexpr (std::is_pointer_v<decltype(kRead(nullptr))>) {
    return handle_of(kRead(as<T>(handle)));
  } else {
    return static_cast<jlong>(kRead(as<T>(handle)));
  }
}

std::byte* address_in(JNIEnv* env, jobject buffer, jint position) {
  return static_cast<std::byte*>(env->GetDirectBufferAddress(buffer)) + position;
}

void bind_clients(const Binder& bind) {
  bind("attach", attach);
  bind("detach", free_handle<spillway_client, spillway_detach>);
  bind(
      "storeName", +[](JNIEnv* env, jclass, jlong client) {
        return bytes(env, spillway_store_name(as<spillway_client>(client)));
      });
  bind(
      "storeId", +[](JNIEnv* env, jclass, jlong client) {
        return bytes(env, spillway_store_id(as<spillway_client>(client)));
      });
  bind(
      "flush", +[](JNIEnv* env, jclass native, jlong client) {
        succeeded(env, native, spillway_flush(as<spillway_client>(client)));
      });
  bind(
      "remove", +[](JNIEnv* env, jclass native, jlong client, Name name) {
        return found(env, native, named(env, spillway_remove, client, name));
      });
  bind(
      "flagsOf", +[](JNIEnv* env, jclass native, jlong client, Name name) {
        spillway_block_info info{};
        info.struct_size = sizeof info;
        const bool exists = found(env, native, named(env, spillway_info, client, name, &info));
        return exists ? static_cast<jint>(info.flags) : -1;
      });
  bind(
      "contains", +[](JNIEnv* env, jclass native, jlong client, Name name) {
        int exists = 0;
        succeeded(env, native, named(env, spillway_contains, client, name, &exists));
        return exists != 0;
      });
  bind(
      "removeGroup", +[](JNIEnv* env, jclass native, jlong client, Name group) {
        std::size_t removed = 0;
        succeeded(env, native, named(env, spillway_remove_group, client, group, &removed));
        return static_cast<jlong>(removed);
      });
  bind(
      "expectBlocks", +[](JNIEnv* env, jclass native, jlong client, Name group, jlong count) {
        succeeded(env, native, named(env, spillway_expect_blocks, client, group, count));
      });
  bind(
      "leaseGroup", +[](JNIEnv* env, jclass native, jlong client, Name group, jlong duration_ms) {
        succeeded(env, native, named(env, spillway_lease_group, client, group, duration_ms));
      });
}

void bind_writers(const Binder& bind) {
  using Stream = spillway_stream_writer;
  bind(
      "put", +[](JNIEnv* env, jclass native, jlong client, Name name, jlong data, jint size,
                 jint level, jint flags, Name group, jlong ttl_ms) {
        const Put put(env, level, flags, group, ttl_ms);
        succeeded(env, native,
                  named(env, spillway_put, client, name, as<void>(data), size, put.options()));
      });
  bind("create", create<spillway_writer, spillway_create>);
  bind("writerData", read_field<spillway_writer, spillway_writer_data>);
  bind(
      "sealAndFreeWriter", +[](JNIEnv* env, jclass native, jlong writer) {
        succeeded(env, native, spillway_writer_seal(as<spillway_writer>(writer), nullptr));
        spillway_writer_free(as<spillway_writer>(writer));
      });
  bind("freeWriter", free_handle<spillway_writer, spillway_writer_free>);

  bind("createStream", create<Stream, spillway_create_stream>);
  bind(
      "write", +[](JNIEnv* env, jclass native, jlong stream, jobject from, jint at, jint size) {
        succeeded(
            env, native,
            spillway_stream_writer_write(as<Stream>(stream), address_in(env, from, at), size));
      });
  bind("written", read_field<Stream, spillway_stream_writer_size>);
  bind(
      "sealStream", +[](JNIEnv* env, jclass native, jlong stream, jlong view) {
        succeeded(env, native,
                  spillway_stream_writer_seal(as<Stream>(stream), as<spillway_view>(view)));
      });
  bind("freeStream", free_handle<Stream, spillway_stream_writer_free>);
}

void bind_readers(const Binder& bind) {
  using Reader = spillway_stream_reader;
  bind(
      "openStream", +[](JNIEnv* env, jclass native, jlong client, Name name, jlong wait_ms) {
        Reader* reader = nullptr;
        found(env, native, named(env, spillway_open_stream, client, name, wait_ms, &reader));
        return handle_of(reader);
      });
  bind(
      "read", +[](JNIEnv* env, jclass native, jlong reader, jobject into, jint at, jint size) {
        std::size_t count = 0;
        succeeded(env, native,
                  spillway_stream_reader_read(as<Reader>(reader), address_in(env, into, at), size,
                                              &count));
        return static_cast<jint>(count);
      });
  bind(
      "seek", +[](JNIEnv* env, jclass native, jlong reader, jlong position) {
        succeeded(env, native, spillway_stream_reader_seek(as<Reader>(reader), position));
      });
  bind("readerPosition", read_field<Reader, spillway_stream_reader_position>);
  bind("readerSize", read_field<Reader, spillway_stream_reader_size>);
  bind("freeReader", free_handle<Reader, spillway_stream_reader_free>);
}

void bind_tasks(const Binder& bind) {
  using Task = spillway_task;
  bind(
      "startTask", +[](JNIEnv* env, jclass native, jlong client) {
        Task* task = nullptr;
        succeeded(env, native, spillway_start_task(as<spillway_client>(client), &task));
        return handle_of(task);
      });
  bind(
      "reserve", +[](JNIEnv* env, jclass native, jlong task, jlong size) {
        std::uint64_t granted = 0;
        succeeded(env, native,
                  spillway_task_reserve_up_to(as<Task>(task), size, nullptr, &granted));
        return static_cast<jlong>(granted);
      });
  bind(
      "release", +[](JNIEnv* env, jclass native, jlong task, jlong size) {
        succeeded(env, native, spillway_task_release(as<Task>(task), size, SPILLWAY_POOL_DEFAULT));
      });
  bind(
      "share", +[](JNIEnv* env, jclass native, jlong task) {
        std::uint64_t share = 0;
        succeeded(env, native, spillway_task_share(as<Task>(task), SPILLWAY_POOL_DEFAULT, &share));
        return static_cast<jlong>(share);
      });
  bind(
      "require", +[](JNIEnv* env, jclass native, jlong task, jlong minimum, jlong wait_ms) {
        const spillway_execution_options options{sizeof options, SPILLWAY_POOL_DEFAULT, 0, wait_ms};
        succeeded(env, native, spillway_task_require(as<Task>(task), minimum, &options));
      });
  bind(
      "held", +[](JNIEnv*, jclass, jlong task) {
        return static_cast<jlong>(spillway_task_held(as<Task>(task), SPILLWAY_POOL_DEFAULT));
      });
  bind("freeTask", free_handle<Task, spillway_task_free>);

  bind(
      "allocate", +[](JNIEnv* env, jclass native, jlong task, jlong size) {
        spillway_page* page = nullptr;
        succeeded(env, native, spillway_task_allocate(as<Task>(task), size, nullptr, &page));
        return handle_of(page);
      });
  bind("pageData", read_field<spillway_page, spillway_page_data>);
  bind(
      "sealPage", +[](JNIEnv* env, jclass native, jlong page, Name name, jlong size, jint level,
                      jint flags, Name group, jlong ttl_ms) {
        const Text copy(env, name);
        const Put put(env, level, flags, group, ttl_ms);
        succeeded(env, native,
                  spillway_page_seal_as(as<spillway_page>(page), copy.data(), copy.size(), size,
                                        put.options()));
      });
  bind("freePage", free_handle<spillway_page, spillway_page_free>);
}

}  // namespace
}  // namespace spillway::jni

JNIEXPORT jint JNI_OnLoad(JavaVM* vm, void* /*reserved*/) {
  namespace jni = spillway::jni;
  JNIEnv* env = nullptr;
  if (vm->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_10) != JNI_OK) return JNI_ERR;
  if (!jni::find_buffer_fields(env)) return JNI_ERR;
  // No unwinder sees past Java's frames, and a virtual thread stays on its carrier under ours.
  spillway::detail::declare_that_computations_nest();
  const jni::Binder bind(env, env->FindClass("spillway/Native"));
  jni::bind_clients(bind);
  jni::bind_views(bind);
  jni::bind_batches(bind);
  jni::bind_writers(bind);
  jni::bind_readers(bind);
  jni::bind_tasks(bind);
  return JNI_VERSION_10;
}
