#pragma once

// A missing file ends the compilation, where #error would be followed by pages of others.
#if __cplusplus <= 201703L
#include "Spillway needs C++20: compile with -std=c++20, or use the C interface in spillway.h"
#endif

// The libraries are built with hidden visibility; this marks what they export.
#define SPILLWAY_API __attribute__((visibility("default")))
