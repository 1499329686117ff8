#pragma once

#include "tests/torture/driver.hpp"

namespace spillway::torture {

// Writers change and flush a persistent store, through kills, until a simulated power cut. Throws
// if what is then reopened lacks a flushed change, or has a torn one.
void run_power_cuts(const Plan& plan);

// The same on real file systems, which before each cut fail their syncs, are remounted without what
// was unsynced, and are filled by someone else. Returns false if none can be mounted.
bool run_volume_faults(const Plan& plan);

}  // namespace spillway::torture
