// Remembers the digest with which each op left a region. The next op then need not read it again, and if a
// later one finds another digest there, something other than an op has written it. Needs the lock.
#pragma once

#include "capture/op.h"

void sightings_begin(Op *op);    // Once its `observation` is decided.
void sightings_note_wait(void);  // For a wait that is no op: a query, or one that we add between streams.
// If nothing can have changed the operand since an op last saw it, gives that digest.
bool sightings_recall(const Op *op, const Operand *operand, Digest *digest);
void sightings_end(Op *op);  // Sets each operand's `written_outside`.
// The agent itself is about to write to the operand, which must not pass for a write from outside.
void sightings_note_replacement(Op *op, Operand *operand);
