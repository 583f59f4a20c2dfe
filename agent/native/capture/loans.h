// Sees the host change pinned or managed memory that it has lent to an op. Needs the lock.
//
// The program must leave such memory alone until it has waited for the op. Whether it did cannot be told
// later, since its write leaves no op, and a recording that waits hides the effect. So the memory is
// fingerprinted as the op's call returns, and again before the program's next waits.
#pragma once

#include "capture/op.h"

// Before the op's call. It gets a detail for each loan that has changed.
void loans_inspect(Op *op);
// After a call that succeeded. Begins its loans, and ends those that it has surely waited for.
void loans_update(const Op *op);
void loans_reset(void);
