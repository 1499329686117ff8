#include "shm/c/handles.hpp"

namespace c = spillway::c;

struct spillway_page {
  spillway::Page page;
};

spillway_code spillway_start_task(spillway_client* client, spillway_task** task) {
  return c::guarded([&] {
    auto& out = c::output(task, "task");
    return c::hand_out(c::client_of(client).start_task(), out);
  });
}

spillway_code spillway_task_reserve_up_to(spillway_task* task, uint64_t size,
                                          const spillway_execution_options* options,
                                          uint64_t* granted) {
  return c::guarded([&] {
    auto& out = c::output(granted, "granted");
    return c::hand_out_count(
        c::required(task, "task").task.reserve_up_to(size, c::execution_options(options)), &out);
  });
}

spillway_code spillway_task_release(spillway_task* task, uint64_t size, int32_t pool) {
  return c::guarded(
      [&] { return c::code_of(c::required(task, "task").task.release(size, c::pool(pool))); });
}

spillway_code spillway_task_allocate(spillway_task* task, uint64_t size,
                                     const spillway_execution_options* options,
                                     spillway_page** page) {
  return c::guarded([&] {
    auto& out = c::output(page, "page");
    return c::hand_out(c::required(task, "task").task.allocate(size, c::execution_options(options)),
                       out);
  });
}

spillway_code spillway_task_share(spillway_task* task, int32_t pool, uint64_t* share) {
  return c::guarded([&] {
    auto& out = c::output(share, "share");
    return c::hand_out_count(c::required(task, "task").task.share(c::pool(pool)), &out);
  });
}

spillway_code spillway_task_require(spillway_task* task, uint64_t minimum,
                                    const spillway_execution_options* options) {
  return c::guarded([&] {
    return c::code_of(
        c::required(task, "task").task.require(minimum, c::execution_options(options)));
  });
}

uint64_t spillway_task_held(const spillway_task* task, int32_t pool) {
  const bool is_pool = pool >= SPILLWAY_POOL_DEFAULT && pool <= SPILLWAY_POOL_OFF_HEAP;
  return task != nullptr && is_pool ? task->task.held(c::pool(pool)) : 0;
}

spillway_code spillway_task_end(spillway_task* task, uint64_t* freed) {
  if (freed != nullptr) *freed = 0;
  return c::guarded([&] { return c::hand_out_count(c::required(task, "task").task.end(), freed); });
}

void spillway_task_free(spillway_task* task) { delete task; }

spillway_code spillway_task_add_consumer(spillway_task* task, spillway_spill_callback spill,
                                         void* context, const spillway_execution_options* options,
                                         spillway_consumer** consumer) {
  return c::guarded([&] {
    auto& out = c::output(consumer, "consumer");
    if (spill == nullptr) c::refuse_null("spill");
    std::uint32_t flags = 0;
    auto added = c::required(task, "task")
                     .task.add_consumer(
                         [spill, context](std::uint64_t wanted) {
                           return c::call_back("spill", [&] { return spill(context, wanted); });
                         },
                         c::execution_options(options, &flags));
    if (added && (flags & SPILLWAY_SPILL_FOR_OTHER_TASKS) != 0)
      added->spill_for_other_tasks().throw_if_error();
    return c::hand_out(std::move(added), out);
  });
}

spillway_code spillway_consumer_reserve_up_to(spillway_consumer* consumer, uint64_t size,
                                              uint64_t* granted) {
  return c::guarded([&] {
    auto& out = c::output(granted, "granted");
    return c::hand_out_count(c::required(consumer, "consumer").consumer.reserve_up_to(size), &out);
  });
}

spillway_code spillway_consumer_release(spillway_consumer* consumer, uint64_t size) {
  return c::guarded(
      [&] { return c::code_of(c::required(consumer, "consumer").consumer.release(size)); });
}

spillway_code spillway_consumer_allocate(spillway_consumer* consumer, uint64_t size,
                                         spillway_page** page) {
  return c::guarded([&] {
    auto& out = c::output(page, "page");
    return c::hand_out(c::required(consumer, "consumer").consumer.allocate(size), out);
  });
}

uint64_t spillway_consumer_held(const spillway_consumer* consumer) {
  return consumer != nullptr ? consumer->consumer.held() : 0;
}

void spillway_consumer_free(spillway_consumer* consumer) { delete consumer; }

void* spillway_page_data(const spillway_page* page) {
  return page != nullptr ? page->page.bytes().data() : nullptr;
}

size_t spillway_page_size(const spillway_page* page) {
  return page != nullptr ? page->page.bytes().size() : 0;
}

spillway_code spillway_page_seal_as(spillway_page* page, const char* name, size_t name_length,
                                    uint64_t size, const spillway_put_options* options) {
  return c::guarded([&] {
    return c::code_of(
        c::required(page, "page")
            .page.seal_as(c::text(name, name_length, "name"), c::put_options(options), size));
  });
}

void spillway_page_free(spillway_page* page) { delete page; }
