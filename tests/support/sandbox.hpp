#pragma once

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

// What a container or another account does to a process. Nothing here outlives that process.
namespace spillway::testing {

// Whether `attempt` succeeds, tried in a child.
bool is_permitted(const std::function<bool()>& attempt);

bool leave_shared_mounts();
// Runs `body` in a child whose mounts nobody else sees, or skips the test.
void with_private_mounts(const std::function<void()>& body);
void mount_tmpfs(const std::string& where, std::uint64_t size);
// Takes all that is left of a volume, and returns the file that has it.
std::string fill_volume(const std::string& directory);

// The ids need no account.
bool become_user(uid_t user, const std::vector<gid_t>& groups = {});
bool refuse_system_call(int number, int error);

bool may_trace();
// Runs `prepare` and then `body` in a child, and returns how many system calls `body` made. If that
// is more than `allowed`, the child is killed after the first one too many, and nothing is
// returned.
std::optional<int> count_system_calls(const std::function<void()>& prepare,
                                      const std::function<void()>& body, int allowed = INT32_MAX);

}  // namespace spillway::testing
