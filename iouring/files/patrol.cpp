#include "iouring/files/patrol.hpp"

namespace spillway::iouring {

void Patrol::poll() {
  if (!surveying_) {
    const Watcher::Suspects suspects = watcher_.take();
    // One loss suggests others, and on NFS the watcher does not hear of other hosts' doings.
    const bool has_lost = std::exchange(losses_seen_, files_.lost_files()) != files_.lost_files();
    if (has_lost) maker_.pause();
    if (suspects.everything || has_lost) {
      survey(files_.ids());
      mend_wanted_ = true;
    } else if (!suspects.files.empty()) {
      survey({suspects.files.begin(), suspects.files.end()});
    }
  }
  if (mending_ == 0 && std::exchange(mend_wanted_, false)) mend_directories();
}

void Patrol::survey(const std::vector<std::uint32_t>& suspects) {
  std::vector<std::pair<std::uint32_t, std::uint64_t>> lengths;
  for (const std::uint32_t file : suspects) {
    if (files_.has(file) && !files_.is_lost(file))
      lengths.emplace_back(file, files_.length_of(file).written);
  }
  if (lengths.empty()) return;
  surveying_ = true;
  lookups_.give(
      [&directories = directories_, lengths = std::move(lengths)] {
        std::vector<std::uint32_t> lost;
        for (const auto& [file, written] : lengths) {
          const Result<std::uint64_t> size = directories.size_of(file);
          if (size ? *size < written : size.code() == Code::kCorrupt) lost.push_back(file);
        }
        return lost;
      },
      [this](const std::vector<std::uint32_t>& lost) {
        surveying_ = false;
        for (const std::uint32_t file : lost) files_.note_lost(file);
      });
}

void Patrol::mend_directories() {
  maker_.pause();
  mending_ = directories_.count();
  for (std::size_t directory = 0; directory < directories_.count(); ++directory) {
    maker_.mend(directory, [this, directory](const Result<bool>& mended) {
      --mending_;
      if (!mended) return volumes_.set_aside(directory, mended.status());
      if (!*mended) return;
      volumes_.mark_working(directory);
      warn_("spill directory " + directories_.root_path(directory) +
            " was deleted or away, and is in use again");
    });
  }
}

}  // namespace spillway::iouring
