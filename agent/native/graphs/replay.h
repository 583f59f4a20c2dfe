// Runs a graph node by node, so that each node is an op.
#pragma once

#include "graphs/graphs.h"

typedef struct {
  u64 id, replays;
  int users;
  u64 last_replay;  // An event.
  Buffer nodes;
} Executable;

u64 replay(Call *call, Executable *executable);
