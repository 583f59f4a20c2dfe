// Gives an operand its view: the type, shape and use of the tensor that it points to. Needs the lock.
#pragma once

#include "capture/op.h"
#include "memory/reach.h"

// Before an op's operands are looked for. After an attach, this is how older tensors get their bounds.
void views_settle_arguments(Runtime *runtime);
// Whether a word in a struct is known to be a stale pointer: its tensor has nothing to do with the operator.
bool views_is_leftover(const Op *op, u64 address, const Reach *reach);
void views_describe(const Op *op, Operand *operand);
// In an operator, whether it leads to an argument, and so is no leftover. Elsewhere always true.
bool views_is_given(const Operand *operand);
void views_note_use(const Op *op);  // Once its operands are described, and again as it gains more.

// A graph's node keeps these from its capture, when the operator was open.
typedef struct {
  u64 address, view;
  Floats floats;
} KeptView;

void views_keep(const Op *op, Buffer *kept);
void views_reset(void);
