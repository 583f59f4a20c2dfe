// The ROCTx and NVTX ranges that are open.
#pragma once

#include "base/buffer.h"

enum { MARKER_BYTES = 96 };  // A longer name is cut.

// A pushed range belongs to its thread. A pop ends the last one of the same domain, which is any number.
void markers_push(u64 domain, const char *name);
void markers_pop(u64 domain);

// A started one belongs to the process, so these need the lock.
void markers_start(u64 id, const char *name);
void markers_stop(u64 id);
void markers_write(Buffer *text);  // The open ranges of both kinds, joined by "/".
