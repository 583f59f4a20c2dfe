// Copies a whole graph. Needs the lock.
#pragma once

#include "runtime/runtime.h"

// Adds its nodes to `nodes` in an order in which they can run, with child graphs spelt out and each node
// placed in a branch. False if the runtime does not tell enough.
bool read_graph(Runtime *runtime, u64 graph, Buffer *nodes);
