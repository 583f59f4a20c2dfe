// In compiled code no layer runs, so the Python frames show only the module that was compiled. The parameters
// that a kernel is given still tell which layer it works for. Needs the lock.
#pragma once

#include "capture/op.h"

// The module, below `compiled`, that holds all the parameters among the operands. 0 if there is no one such.
u64 owners_find(const Op *op, u64 compiled);
