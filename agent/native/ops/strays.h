// Judges the pointers among a launch's arguments that may lead to memory which no operand covers. Where the
// kernel declares such a pointer, the op gets a gap. Other words may be leftovers in padding, so they only
// give the process a note. Needs the lock.
#pragma once

#include "capture/op.h"

void strays_judge_word(Op *op, const Parameter *parameter, u64 word);  // One that reaches no GPU memory.
void strays_judge_launch(Op *op);                // Once it has the operands of its arguments.
void strays_look_before_pointers(const Op *op);  // Once its pools are known too.
