// Gives an op its operators, module and phase. Needs the lock.
#pragma once

#include "capture/op.h"

Scope scopes_find(void);
void scopes_narrow(Op *op);  // Once its operands are known: from a compiled module to the layer within.
// The number of the first op of that call. `graph_launch` tells the launches of one captured call apart.
u64 scopes_first_op(const Scope *scope, u64 graph_launch, u64 op_number);
void scopes_reset(void);
