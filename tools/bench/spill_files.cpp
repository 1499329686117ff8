#include "tools/bench/spill_files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>

#include "shm/os/descriptor.hpp"
#include "shm/os/system_error.hpp"
#include "spillway/units.hpp"

namespace spillway::bench {
namespace {

void for_each_file(const std::vector<std::string>& directories,
                   const std::function<void(int)>& visit) {
  for (const std::string& directory : directories) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(directory)) {
      if (!entry.is_regular_file()) continue;
      // The coordinator may just have deleted it.
      if (const os::Descriptor fd(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC)); fd)
        visit(fd.get());
    }
  }
}

// Leaves out the holes, as spill files are sparse.
void for_each_range(const std::vector<std::string>& directories,
                    const std::function<void(int, off_t, std::size_t)>& visit) {
  for_each_file(directories, [&](int fd) {
    for (off_t at = 0; (at = lseek(fd, at, SEEK_DATA)) >= 0;) {
      const off_t end = lseek(fd, at, SEEK_HOLE);
      if (end <= at) return;
      at -= at % getpagesize();
      visit(fd, at, static_cast<std::size_t>(end - at));
      at = end;
    }
  });
}

}  // namespace

void sync_file_systems(const std::vector<std::string>& directories) {
  for (const std::string& directory : directories) {
    const os::Descriptor fd(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!fd || syncfs(fd.get()) != 0) throw Error(os::io_error(errno, "cannot sync " + directory));
  }
}

void drop_clean_pages(const std::vector<std::string>& directories) {
  for_each_file(directories, [](int fd) { posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED); });
}

void drop_cached_files(const std::vector<std::string>& directories) {
  sync_file_systems(directories);  // Dirty pages cannot be dropped.
  drop_clean_pages(directories);
}

void cache_files(const std::vector<std::string>& directories) {
  sync_file_systems(directories);
  std::vector<char> buffer(kMiB);
  for_each_range(directories, [&](int fd, off_t start, std::size_t size) {
    for (std::size_t at = 0; at < size; at += buffer.size()) {
      if (pread(fd, buffer.data(), std::min(buffer.size(), size - at),
                start + static_cast<off_t>(at)) < 0) {
        throw Error(os::io_error(errno, "cannot read a file into the page cache"));
      }
    }
  });
}

double cached_share_of_files(const std::vector<std::string>& directories) {
  const auto page_size = static_cast<std::size_t>(getpagesize());
  double cached = 0;
  double all = 0;
  for_each_range(directories, [&](int fd, off_t start, std::size_t size) {
    std::vector<unsigned char> pages((size + page_size - 1) / page_size);
    void* const mapped = mmap(nullptr, size, PROT_READ, MAP_SHARED, fd, start);
    if (mapped == MAP_FAILED || mincore(mapped, size, pages.data()) != 0)
      throw Error(os::io_error(errno, "cannot tell what the page cache holds"));
    munmap(mapped, size);
    cached += static_cast<double>(std::ranges::count_if(pages, [](auto page) { return page % 2; }));
    all += static_cast<double>(pages.size());
  });
  return all == 0 ? 1 : cached / all;
}

}  // namespace spillway::bench
