#pragma once

#include "tests/torture/driver.hpp"

namespace spillway::torture {

// Writers change and flush a persistent store, through kills, until a simulated power cut. Throws
// if what is then reopened lacks a flushed change, or has a torn one.
void run_power_cuts(const Plan& plan);

}  // namespace spillway::torture
