// The C interface of libspillway, for C11 and for other languages. It is stable: later releases
// only add functions, constants, and fields at the ends of the structs that carry their size.
// Each function does what its namesake in the C++ headers does, so those have the details.
//
// Errors   A function that can fail returns a code, and spillway_error_message() says why. What it
//          would have handed out is then null or empty. No exception leaves the library.
// Text     A name is UTF-8 with a length in bytes, or SPILLWAY_STRLEN if a NUL ends it. The library
//          keeps no pointer to a name, a buffer or an options struct once the call has returned.
// Options  Zero the struct and set `struct_size` to its sizeof. Zero in a field means the default,
//          and a null pointer means all defaults. An older library refuses a newer field if set.
// Handles  Free each one once, in any order, on any thread; null is ignored. Clients, tasks and
//          consumers serve many threads at once, and the others one at a time. After fork() clients
//          and views work in the child, where other handles may only be freed.
// Callbacks run with no lock held, may call the library, and must return: no longjmp.
//
// Heaps are in heap.h. User memory and typed values are for C++ only.
#ifndef SPILLWAY_SPILLWAY_H
#define SPILLWAY_SPILLWAY_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

// ---- Errors

// Later releases may add codes.
typedef int32_t spillway_code;
enum {
  SPILLWAY_OK = 0,
  SPILLWAY_NOT_FOUND = 1,
  SPILLWAY_INVALID_ARGUMENT = 2,  // A bad name, size, option or pointer, or a spent handle.
  SPILLWAY_NO_MEMORY = 3,
  SPILLWAY_NO_SPACE = 4,  // The disk or /dev/shm is full, or a limit on a count is reached.
  SPILLWAY_ALREADY_EXISTS = 5,
  SPILLWAY_TIMED_OUT = 6,
  SPILLWAY_NO_STORE = 7,
  SPILLWAY_IO = 8,
  SPILLWAY_CORRUPT = 9,
  SPILLWAY_WRONG_TYPE = 10,
  SPILLWAY_PERMISSION_DENIED = 11,
  SPILLWAY_INCOMPATIBLE = 12,
  SPILLWAY_OWNER_DIED = 13,
  SPILLWAY_INTERRUPTED = 14,
  SPILLWAY_CHANGED = 15
};

// Why this thread's latest call that failed did so, until its next call that can fail. It is one
// line of valid UTF-8, ended by a NUL, and never null.
const char* spillway_error_message(void);
// The same for one item of this thread's latest batch, until its next. Empty if that succeeded.
const char* spillway_batch_message(size_t index);
// Sets this thread's message and returns `code`, for a callback that fails.
spillway_code spillway_fail(spillway_code code, const char* message, size_t message_length);
// Of the library that is loaded, such as "0.3.0".
const char* spillway_version(void);

// ---- Options

#define SPILLWAY_STRLEN SIZE_MAX
// Times are in milliseconds. 0 means the default, and other negative ones are refused.
#define SPILLWAY_FOREVER INT64_MAX
#define SPILLWAY_NO_WAIT INT64_MIN

enum {  // Spark's storage levels.
  SPILLWAY_LEVEL_DEFAULT = 0,
  SPILLWAY_DISK_ONLY = 1,
  SPILLWAY_DISK_ONLY_2 = 2,
  SPILLWAY_DISK_ONLY_3 = 3,
  SPILLWAY_MEMORY_ONLY = 4,
  SPILLWAY_MEMORY_ONLY_2 = 5,
  SPILLWAY_MEMORY_ONLY_SER = 6,
  SPILLWAY_MEMORY_ONLY_SER_2 = 7,
  SPILLWAY_MEMORY_AND_DISK = 8,
  SPILLWAY_MEMORY_AND_DISK_2 = 9,
  SPILLWAY_MEMORY_AND_DISK_SER = 10,
  SPILLWAY_MEMORY_AND_DISK_SER_2 = 11,
  SPILLWAY_OFF_HEAP = 12,
  SPILLWAY_MEMORY_AND_DISK_DESER = 13
};
enum { SPILLWAY_POOL_DEFAULT = 0, SPILLWAY_POOL_ON_HEAP = 1, SPILLWAY_POOL_OFF_HEAP = 2 };

typedef struct spillway_attach_options {
  size_t struct_size;
  const char* store;  // "[USER/]NAME". By default $SPILLWAY_STORE, else "default".
  size_t store_length;
  int64_t timeout_ms;  // How long a call may wait without progress. By default 30 s.
  // For the callbacks, which run on the calling thread. It must outlive all the client's handles.
  void* context;
  void (*on_eviction)(void* context, const char* name, size_t name_length, uint64_t size,
                      int on_disk);
  // By default to standard error. A failed spill for another task is told on that spill's thread.
  void (*on_warning)(void* context, const char* message);
  int (*interrupted)(void* context);  // Asked during waits. Non-zero ends the call.
} spillway_attach_options;

enum { SPILLWAY_PUT_OWNED = 1, SPILLWAY_PUT_REPLACE = 2, SPILLWAY_PUT_SHARED_ONLY = 4 };
typedef struct spillway_put_options {
  size_t struct_size;
  int32_t level;
  uint32_t flags;
  const char* group;
  size_t group_length;
  uint64_t type;   // The store only keeps it. 0 is raw bytes.
  int64_t ttl_ms;  // By default the block does not expire.
} spillway_put_options;

enum { SPILLWAY_GET_NO_PROMOTE = 1, SPILLWAY_GET_SHARED_ONLY = 2 };
typedef struct spillway_get_options {
  size_t struct_size;
  int64_t wait_ms;  // For the block to be sealed. By default a miss is SPILLWAY_NOT_FOUND at once.
  uint64_t flags;
} spillway_get_options;

enum { SPILLWAY_SPILL_FOR_OTHER_TASKS = 1 };  // For a consumer; see spillway_spill_callback.
typedef struct spillway_execution_options {
  size_t struct_size;
  int32_t pool;
  uint32_t flags;
  int64_t wait_ms;  // For this task's share. By default the client's timeout.
} spillway_execution_options;

// ---- Clients and blocks

typedef struct spillway_client spillway_client;
typedef struct spillway_hold spillway_hold;

// A pinned block, read in place: a write faults. It lives in your memory, so that a get allocates
// nothing, and its layout never changes. It may be moved by copying; release only one copy.
typedef struct spillway_view {
  const void* data;
  size_t size;
  uint64_t type;
  uint64_t in_shared_memory;  // 0 for a private copy of a block on disk.
  uint64_t opaque[4];
} spillway_view;

spillway_code spillway_attach(const spillway_attach_options* options, spillway_client** client);
// The attachment lasts until the handles and views made from the client are gone too.
void spillway_detach(spillway_client* client);
// "USER/NAME", and a UUID. They last as long as `client`.
const char* spillway_store_name(const spillway_client* client);
const char* spillway_store_id(const spillway_client* client);

spillway_code spillway_put(spillway_client* client, const char* name, size_t name_length,
                           const void* data, size_t size, const spillway_put_options* options);
spillway_code spillway_get(spillway_client* client, const char* name, size_t name_length,
                           const spillway_get_options* options, spillway_view* view);
// Leaves the view empty, all zeros. Releasing an empty one does nothing.
void spillway_view_release(spillway_view* view);
// Forbids the block's eviction without fixing its address.
spillway_code spillway_hold_block(spillway_client* client, const char* name, size_t name_length,
                                  const spillway_get_options* options, spillway_hold** hold);
void spillway_hold_release(spillway_hold* hold);

spillway_code spillway_remove(spillway_client* client, const char* name, size_t name_length);
// `removed` may be null.
spillway_code spillway_remove_group(spillway_client* client, const char* group, size_t group_length,
                                    size_t* removed);
spillway_code spillway_remove_prefix(spillway_client* client, const char* prefix,
                                     size_t prefix_length, size_t* removed);
spillway_code spillway_expect_blocks(spillway_client* client, const char* group,
                                     size_t group_length, uint64_t count);
spillway_code spillway_lease_group(spillway_client* client, const char* group, size_t group_length,
                                   int64_t duration_ms);
spillway_code spillway_own(spillway_client* client, const char* name, size_t name_length);
spillway_code spillway_disown(spillway_client* client, const char* name, size_t name_length);
// For a persistent store: returns once all earlier puts and removes would survive a power cut.
spillway_code spillway_flush(spillway_client* client);

// ---- Updates
// Get, work out the new bytes, and replace. On SPILLWAY_CHANGED, start again.

// Which block a name had, or that it had none. It pins nothing.
typedef struct spillway_revision spillway_revision;

// A miss is no failure: the view is then empty, and the revision does not exist.
spillway_code spillway_get_for_update(spillway_client* client, const char* name, size_t name_length,
                                      spillway_view* view, spillway_revision** revision);
int spillway_revision_exists(const spillway_revision* revision);
// Puts, if the name is still as it was. The block keeps its predecessor's level, group and time of
// expiry, unless the options give others. It is quickest once the view is released.
spillway_code spillway_replace(spillway_client* client, const spillway_revision* revision,
                               const void* data, size_t size, const spillway_put_options* options);
void spillway_revision_free(spillway_revision* revision);

// ---- Looking

typedef struct spillway_listing spillway_listing;

enum { SPILLWAY_BLOCK_IN_MEMORY = 1, SPILLWAY_BLOCK_ON_DISK = 2, SPILLWAY_BLOCK_OWNED = 4 };
typedef struct spillway_block_info {
  size_t struct_size;  // You set it. Fields that the library does not know are zeroed.
  uint64_t size;
  uint64_t type;
  int32_t level;
  uint32_t flags;
  int64_t age_ms;
  int64_t ttl_ms;  // What remains of it, or SPILLWAY_FOREVER.
  size_t name_length;
  size_t group_length;
  char name[256];  // A NUL follows each.
  char group[256];
} spillway_block_info;

spillway_code spillway_contains(spillway_client* client, const char* name, size_t name_length,
                                int* found);
spillway_code spillway_info(spillway_client* client, const char* name, size_t name_length,
                            spillway_block_info* info);
// The blocks whose names start with `prefix`, by name: all if `group` is null, else that group's.
spillway_code spillway_list(spillway_client* client, const char* group, size_t group_length,
                            const char* prefix, size_t prefix_length, spillway_listing** listing);
size_t spillway_listing_count(const spillway_listing* listing);
spillway_code spillway_listing_get(const spillway_listing* listing, size_t index,
                                   spillway_block_info* info);
void spillway_listing_free(spillway_listing* listing);
// The text of `spillway status --json`, ended by a NUL.
spillway_code spillway_report_json(spillway_client* client, char** json);
void spillway_json_free(char* json);

// ---- Batches
// Each returns the code of the first item that failed, and fills `codes` unless that is null. A bad
// pointer or option fails them all.

typedef struct spillway_bytes {
  const void* data;
  size_t size;  // For a name it may be SPILLWAY_STRLEN.
} spillway_bytes;

spillway_code spillway_put_many(spillway_client* client, size_t count, const spillway_bytes* names,
                                const spillway_bytes* values, const spillway_put_options* options,
                                spillway_code* codes);
// Release all the views, whatever it returns.
spillway_code spillway_get_many(spillway_client* client, size_t count, const spillway_bytes* names,
                                const spillway_get_options* options, spillway_view* views,
                                spillway_code* codes);
spillway_code spillway_remove_many(spillway_client* client, size_t count,
                                   const spillway_bytes* names, spillway_code* codes);
// Starts to bring these blocks back from disk. `started` may be null.
spillway_code spillway_prefetch(spillway_client* client, size_t count, const spillway_bytes* names,
                                size_t* started);

// ---- Writers and streams
// A seal pins the block too if `view` is not null. Free the handle afterwards; freeing one that is
// not sealed gives back its name and memory. A call that fails may be tried again.

typedef struct spillway_writer spillway_writer;
typedef struct spillway_stream_writer spillway_stream_writer;
typedef struct spillway_stream_reader spillway_stream_reader;

spillway_code spillway_create(spillway_client* client, const char* name, size_t name_length,
                              uint64_t size, const spillway_put_options* options,
                              spillway_writer** writer);
// Not zeroed. Null once sealed.
void* spillway_writer_data(const spillway_writer* writer);
size_t spillway_writer_size(const spillway_writer* writer);
int spillway_writer_in_shared_memory(const spillway_writer* writer);
spillway_code spillway_writer_shrink(spillway_writer* writer, uint64_t size);
spillway_code spillway_writer_seal(spillway_writer* writer, spillway_view* view);
void spillway_writer_free(spillway_writer* writer);

// For a block of unknown size. `expected_size` is its first reservation, or 0 for the usual.
spillway_code spillway_create_stream(spillway_client* client, const char* name, size_t name_length,
                                     uint64_t expected_size, const spillway_put_options* options,
                                     spillway_stream_writer** writer);
spillway_code spillway_stream_writer_write(spillway_stream_writer* writer, const void* data,
                                           size_t size);
uint64_t spillway_stream_writer_size(const spillway_stream_writer* writer);
// All that was written, until the next write or seal. Null once the block has gone on to disk.
const void* spillway_stream_writer_written(const spillway_stream_writer* writer);
spillway_code spillway_stream_writer_seal(spillway_stream_writer* writer, spillway_view* view);
void spillway_stream_writer_free(spillway_stream_writer* writer);

// Copies a block out piece by piece, from memory or disk. `wait_ms` is as for a get.
spillway_code spillway_open_stream(spillway_client* client, const char* name, size_t name_length,
                                   int64_t wait_ms, spillway_stream_reader** reader);
// `count` falls short of `size` only at the end of the block.
spillway_code spillway_stream_reader_read(spillway_stream_reader* reader, void* into, size_t size,
                                          size_t* count);
spillway_code spillway_stream_reader_seek(spillway_stream_reader* reader, uint64_t position);
uint64_t spillway_stream_reader_position(const spillway_stream_reader* reader);
uint64_t spillway_stream_reader_size(const spillway_stream_reader* reader);
uint64_t spillway_stream_reader_type(const spillway_stream_reader* reader);
void spillway_stream_reader_free(spillway_stream_reader* reader);

// ---- Get or compute

typedef struct spillway_claim spillway_claim;

// Makes a writer from `claim`, which is only lent, seals it to `view`, and frees it.
typedef spillway_code (*spillway_compute_callback)(void* context, spillway_claim* claim,
                                                   spillway_view* view);
// Of all the callers that miss, one computes, on its own thread. The others wait, by default for as
// long as that one lives. If it fails, one of them takes over.
spillway_code spillway_get_or_compute(spillway_client* client, const char* name, size_t name_length,
                                      spillway_compute_callback compute, void* context,
                                      const spillway_put_options* options, int64_t wait_ms,
                                      spillway_view* view);
// `type`, unless null, overrides the one in the options.
spillway_code spillway_claim_create(spillway_claim* claim, uint64_t size, const uint64_t* type,
                                    spillway_writer** writer);
spillway_code spillway_claim_create_stream(spillway_claim* claim, const uint64_t* type,
                                           spillway_stream_writer** writer);

// ---- Execution memory

typedef struct spillway_task spillway_task;
typedef struct spillway_consumer spillway_consumer;
typedef struct spillway_page spillway_page;

spillway_code spillway_start_task(spillway_client* client, spillway_task** task);
// Only a charge, for memory that you keep elsewhere. The grant may be short, even 0.
spillway_code spillway_task_reserve_up_to(spillway_task* task, uint64_t size,
                                          const spillway_execution_options* options,
                                          uint64_t* granted);
spillway_code spillway_task_release(spillway_task* task, uint64_t size, int32_t pool);
// All of `size` bytes in the pool, or SPILLWAY_NO_MEMORY.
spillway_code spillway_task_allocate(spillway_task* task, uint64_t size,
                                     const spillway_execution_options* options,
                                     spillway_page** page);
// What the task may hold in all, as things stand.
spillway_code spillway_task_share(spillway_task* task, int32_t pool, uint64_t* share);
// Waits until `minimum` bytes are set aside for the task's own requests. 0 gives them up.
spillway_code spillway_task_require(spillway_task* task, uint64_t minimum,
                                    const spillway_execution_options* options);
uint64_t spillway_task_held(const spillway_task* task, int32_t pool);
// Frees all that the task holds, as freeing the handle does. `freed` may be null.
spillway_code spillway_task_end(spillway_task* task, uint64_t* freed);
void spillway_task_free(spillway_task* task);

// Frees about `wanted` bytes of its consumer's. It runs on the thread whose request in this task
// fell short, and an error fails that request. With SPILLWAY_SPILL_FOR_OTHER_TASKS it also runs at
// any time on a thread of the library's, when another task waits for its share. Then hold no lock
// that it takes while you request memory, free a consumer or end the task.
typedef spillway_code (*spillway_spill_callback)(void* context, uint64_t wanted);

spillway_code spillway_task_add_consumer(spillway_task* task, spillway_spill_callback spill,
                                         void* context, const spillway_execution_options* options,
                                         spillway_consumer** consumer);
spillway_code spillway_consumer_reserve_up_to(spillway_consumer* consumer, uint64_t size,
                                              uint64_t* granted);
spillway_code spillway_consumer_release(spillway_consumer* consumer, uint64_t size);
spillway_code spillway_consumer_allocate(spillway_consumer* consumer, uint64_t size,
                                         spillway_page** page);
uint64_t spillway_consumer_held(const spillway_consumer* consumer);
// Waits for a callback under way on another thread, which may still use the handle. None follows.
void spillway_consumer_free(spillway_consumer* consumer);

// Not zeroed. Null once the page is sealed or its task has ended.
void* spillway_page_data(const spillway_page* page);
size_t spillway_page_size(const spillway_page* page);
// Makes a block of the first `size` bytes: with no copy or, at SPILLWAY_DISK_ONLY, straight on
// disk. Free the handle afterwards.
spillway_code spillway_page_seal_as(spillway_page* page, const char* name, size_t name_length,
                                    uint64_t size, const spillway_put_options* options);
void spillway_page_free(spillway_page* page);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
