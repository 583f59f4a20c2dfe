// Launches a graph. Where it can, it launches the twin or runs the nodes one by one, so that each is
// observed. Otherwise the graph runs whole, and its ops have only their arguments.
#pragma once

#include "graphs/executables.h"

// Takes the place of `call_real`. Not with the lock.
u64 graph_launch(Call *call, Executable *executable);
