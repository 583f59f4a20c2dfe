// What a running work-item can see and do.
#pragma once

#include "kernel.h"

struct WorkItem {
  const Dispatch *dispatch;
  const void *implicit_args;
  uint32_t group[3], local[3];
  uint32_t lane;           // Within its wave.
  uint32_t meeting_point;  // Of the cross-lane operation it is at; numbered by cpu-hipcc.
};
WorkItem &this_item();

// The lanes that met at one cross-lane operation, and the value that each brought.
struct Meeting {
  uint64_t lanes;
  uint64_t values[64];
  bool has(unsigned lane) const { return lane < 64 && (lanes >> lane & 1); }
};
const Meeting &meet_wave(uint64_t value);

void wait_for_workgroup();
