// Sends each chunk's bytes once. Needs the lock.
#pragma once

#include "capture/op.h"

// Whether the chunk's bytes must come to the host. If so, it is taken to be on its way.
bool contents_wanted(Op *op, Digest digest);
// Returns the digest. `claimed` is what `contents_wanted` was told, or NULL.
Digest contents_take(Op *op, const Operand *operand, u64 address, const char *bytes, size_t size,
                     const Digest *claimed);
Digest contents_join(Op *op, const Digest *chunks, size_t count);
void contents_lose(Op *op);  // When chunks that were on their way did not come.
void contents_reset(void);
