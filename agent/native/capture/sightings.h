// Remembers how ops left memory, to save reading it again and to notice outside writes. Needs the lock.
#pragma once

#include "capture/op.h"

void sightings_begin(Op *op);
void sightings_note_wait(void);  // One of ours, which is no op.
// Whether nothing can have changed the operand since the op before this one saw it.
bool sightings_recall(const Op *op, const Operand *operand, Digest *digest);
void sightings_end(Op *op);
