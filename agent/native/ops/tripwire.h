// For a hunt, which wants to know who wrote some memory out of bounds. Once the op that the recorder names
// has had that memory, each selected launch gets it as one more operand. Needs the lock.
#pragma once

#include "capture/op.h"

void tripwire_lay(const Op *op);  // Once it has its number and all of its operands.
void tripwire_add(Op *op);        // For a launch that the host will wait for.
