// The call that a node stands for in one launch of its graph. Not with the lock.
#pragma once

#include "graphs/executables.h"
#include "ops/transfers.h"

OpKind node_op_kind(const Node *node);
Call node_call(const Call *launch, const Executable *executable,
               const Node *node);                                            // Brings its tensors back.
void node_place_in_branch(Call *call, const Node *node);                     // If the graph has several.
bool node_transfer(const Call *call, const Node *node, Transfer *transfer);  // Of a copy or a memset.
