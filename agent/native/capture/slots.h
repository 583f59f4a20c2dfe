// The slots in pinned memory where the device puts queued digests and sketches. Operands that cover the same
// bytes at the same time share one. Needs the lock.
#pragma once

#include "capture/op.h"

bool slots_suffice(const Op *op, bool for_sketches);  // For one moment.

// Gives a slot to each operand whose digest is wanted and to each sweep, and adds to `regions` those that the
// device must digest. The slots must suffice. Once those for sketches have run out, operands get digests
// only.
void slots_assign(Op *op, Moment moment, Buffer *regions);
void slots_withdraw(Op *op, Moment moment, unsigned slot);  // Its digest could not be queued.

void slots_keep_as_latest(const Op *op, const Buffer *regions);  // Lets the next op share them.
void slots_end_sharing(void);  // Before their pinned memory goes, too: releasing a slot writes to it.

bool slots_are_held_by(const Op *op);
bool slots_have_landed(const Op *op);
void slots_read(Op *op);  // Takes what has landed, and marks the op if anything has not.
void slots_forget(void);  // In a forked child.
