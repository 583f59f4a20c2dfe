// Takes snapshots: the host reads each operand, digests it, and sends the bytes that the run does not hold
// yet. Not with the lock.
#pragma once

#include "capture/op.h"

// Waits for the op's stream, then captures each operand that still lacks that moment. False if it gave up.
bool snapshot_operands(Op *op, Moment moment);
// For a queued op whose call has returned: the operands that the device cannot digest.
void snapshot_host_operands(Op *op);
