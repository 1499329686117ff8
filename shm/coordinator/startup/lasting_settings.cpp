#include "shm/coordinator/startup/lasting_settings.hpp"

namespace spillway::coordinator {

iouring::SpillOptions spill_options_for(const StoreConfig& config,
                                        const segment::Segment& segment) {
  const segment::DiskStatistics& last = segment.control.statistics.disk;
  iouring::SpillOptions options = config.spill;
  if (options.limit == 0) options.limit = last.given_limit;
  if (!options.compress && !config.spill_compress_given) options.compress = last.compress != 0;
  return options;
}

void record_settings(const StoreConfig& config, const segment::Segment& segment) {
  const iouring::SpillOptions options = spill_options_for(config, segment);
  segment::Statistics& statistics = segment.control.statistics;
  statistics.disk.given_limit.set(options.limit);
  statistics.disk.compress.set(options.compress ? 1 : 0);
  if (config.evict_when_full && segment.shape.read_only == 0)
    statistics.disk.evict_when_full.set(*config.evict_when_full ? 1 : 0);
  // Half a command would be worse advice than a short one.
  const bool fits = config.restart_flags.size() <= sizeof statistics.restart_flags;
  segment::store_text(statistics.restart_flags, fits ? config.restart_flags : "");
}

}  // namespace spillway::coordinator
