// Runs a graph node by node, so that each node is an op.
#pragma once

#include "base/buffer.h"
#include "runtime/hooks.h"

typedef struct {
  u64 id, launches;
  int users;
  u64 last_launch_done;  // An event.
  Buffer nodes;
} Executable;

u64 graph_launch(Call *call, Executable *executable);
