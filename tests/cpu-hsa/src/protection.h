#pragma once

#include "common.h"

// Makes the pages under a range fault, except under a DeviceAccess.
void hide_from_host(void *start, size_t size);

// Call before hidden pages are unmapped.
void forget_hidden(void *start, size_t size);

// While one lives, this thread may touch device memory.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess &) = delete;
};
