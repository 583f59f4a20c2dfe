// Finds which operands hold floats, and of which format, so that they get sketches. Needs the lock.
#pragma once

#include "capture/op.h"

// For the operands from `first` on. What a framework has said of one stands, even that it holds no floats.
void floats_assign(Op *op, size_t first);
void floats_remember(const Op *op);  // For the copies, memsets and untyped pointers that follow.
void floats_reset(void);
