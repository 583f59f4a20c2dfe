// Captures operands through the host.
#pragma once

#include "capture/op.h"

// Waits for the op's stream, then captures that moment of each operand that still lacks it.
bool snapshot_operands(Op *op, Moment moment);
// For a queued op whose call has returned: the operands that the device cannot digest.
void snapshot_host_operands(Op *op);
