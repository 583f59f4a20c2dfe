// Sends each chunk's bytes, and each sketch, once, however many operands hold them. Needs the lock.
#pragma once

#include "capture/op.h"

// Whether the bytes of the chunk with that digest must come to the host. If so, it counts as sent from now
// on, and the caller must follow up with `contents_take` or `contents_lose`.
bool contents_wanted(Op *op, Digest digest);
// Digests a chunk, sends it if it is new, and notes its pointers. `claimed` is the digest that
// `contents_wanted` was given for it, or NULL.
Digest contents_take(Op *op, const Operand *operand, u64 address, const char *bytes, size_t size,
                     const Digest *claimed);
Digest contents_join(Op *op, const Digest *chunks, size_t count);  // The digest of a whole region.
bool contents_has_chunk(Digest digest);
bool contents_has_sketch(Digest digest, Floats floats);
void contents_send_sketch(const Op *op, Digest digest, Floats floats,
                          const Sketch *sketch);  // Unless it was sent.
// For when wanted chunks did not come. It marks the op, and forgets what was sent, which is no longer true.
void contents_lose(Op *op);
void contents_reset(void);
