// Launches a graph's twin. All its ops are begun and ended first, which fills the jobs of its digest nodes.
// Not with the lock, but with the graph's.
#pragma once

#include "graphs/executables.h"

// False unless the twin would give the rows that the nodes give alone, and run as surely as the program's
// graph.
bool woven_begin(const Call *launch, Executable *executable);
int woven_run(const Call *launch, Executable *executable);  // Takes the place of `call_real`.
