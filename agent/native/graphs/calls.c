#include "graphs/calls.h"

#include "base/lock.h"
#include "memory/tensors.h"

OpKind node_op_kind(const Node *node) {
  const OpKind kinds[] = {OP_LAUNCH, OP_COPY, OP_MEMSET, OP_SYNC};  // By NodeType.
  return node->type <= NODE_IS_HOST && (node->decoded || node->kernel) ? kinds[node->type] : OP_CALL;
}

Call node_call(const Call *launch, const Executable *executable, const Node *node) {
  Call call = *launch;
  call.field = node->field;
  call.field.stream = launch->field.stream;
  call.field.blocking = false;
  call.field.edge = launch->field.edge ?: node->type == NODE_IS_HOST ? EDGE_HOST_FUNCTION : EDGE_NONE;
  call.field.attributes = (u64)node->attributes.attributes;
  call.field.attribute_count = node->attributes.attribute_count;
  call.kernel = node->kernel;
  call.packed_args = node->args.bytes;
  call.place.node = node - ITEMS(executable->nodes, Node) + 1;
  call.kept_stack = node->stack;
  if (node->scope.id) {
    call.kept_scope = &node->scope;
    call.kept_views = &node->views;
  }
  if (!node->decoded) call.gaps |= GAP_UNDECODED;
  global_lock();
  FOR_EACH (TensorBounds, tensor, node->tensors) tensors_revive(tensor);
  global_unlock();
  return call;
}

void node_place_in_branch(Call *call, const Node *node) {
  call->place.branch = node->placement.branch;
  call->place.awaited = node->placement.awaited.node;
}

bool node_transfer(const Call *call, const Node *node, Transfer *transfer) {
  int device = 0;
  call->runtime->platform->context(call->runtime, call->field.stream, &device);
  global_lock();
  bool found = transfer_of(call->runtime, &node->field, node_op_kind(node), device, transfer);
  global_unlock();
  return found;
}
