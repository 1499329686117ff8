#pragma once

// The libraries are built with hidden visibility; this marks what they export.
#define SPILLWAY_API __attribute__((visibility("default")))
