#include "graphs/launch.h"

#include "base/heap.h"
#include "base/lock.h"
#include "graphs/branches.h"
#include "graphs/calls.h"
#include "graphs/pageable.h"
#include "graphs/woven.h"
#include "ops/ops.h"
#include "ops/transfers.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "wire/channel.h"

static int run_kernel(const Call *call, const Node *node) {
  Buffer params = {0};
  FOR_EACH (Parameter, parameter, node->kernel->facts.parameters)
    *APPEND(params, char *) = node->args.bytes + parameter->offset;
  int status = call->runtime->platform->launch(call->runtime, &call->field, node->kernel->facts.by_handle,
                                               ITEMS(params, void *), &node->attributes);
  buffer_free(&params);
  return status;
}

static int run_transfer(const Call *call, OpKind kind, const Transfer *transfer) {
  const Shape *to = &transfer->dst_shape, *from = &transfer->src_shape;
  Runtime *runtime = call->runtime;
  int status = 0;
  for (u64 row = 0; !status && to->width && row < to->height * to->depth; row++) {
    u64 y = row % to->height, z = row / to->height, dst = transfer->dst + z * to->slice + y * to->pitch;
    if (kind == OP_MEMSET)
      status = runtime_set(runtime, dst, call->field.value, most(call->field.element, 1), to->width,
                           call->field.stream);
    else
      status = runtime->platform->copy(runtime, dst, transfer->src + z * from->slice + y * from->pitch,
                                       to->width, call->field.stream);
  }
  return status;
}

static void call_host_function(u64 stream, int status, void *argument) {
  (void)stream;
  HostFunction *host = argument;
  if (status == 0) host->function(host->data);
  free(host);
}

static int queue_node(const Call *call, const Node *node, const Transfer *transfer) {
  OpKind kind = node_op_kind(node);
  program_call_begin();
  int status;
  if (kind == OP_LAUNCH)
    status = run_kernel(call, node);
  else if (kind == OP_SYNC)
    status = RUN(call->runtime, STREAM_CALLBACK, call->field.stream, (u64)call_host_function,
                 (u64)duplicate(&node->host, sizeof node->host), 0);
  else
    status = run_transfer(call, kind, transfer);
  program_call_end(status);
  return status;
}

static int run_node(Call *call, Node *node, Transfer *transfer) {
  OpKind kind = node_op_kind(node);
  if (kind == OP_COPY || kind == OP_MEMSET) node_transfer(call, node, transfer);
  if (kind == OP_COPY) pageable_prepare_source(call, node, transfer);
  Op *op = op_begin(call, kind);
  int status = queue_node(call, node, transfer);
  op_end(op, status);
  return status;
}

// Only if every node can run alone, and the selection includes one of them.
static bool should_observe(const Call *launch, const Executable *executable) {
  if (channel->capture == CAPTURE_CALLS || launch->gaps) return false;
  int device = 0;
  u64 context = launch->runtime->platform->context(launch->runtime, launch->field.stream, &device);
  bool selected = false;
  u64 launches = 0;
  FOR_EACH (Node, node, executable->nodes) {
    if (node->disabled) continue;
    Transfer transfer;
    if (!context || !node_can_run_alone(launch->runtime, node, launch->field.stream) ||
        (node->context && node->context != context))
      return false;
    if ((node->type == NODE_IS_COPY || node->type == NODE_IS_MEMSET) &&
        !node_transfer(launch, node, &transfer))
      return false;
    selected |= ops_would_select(node->kernel, launches + 1) && (!node->scope.id || node->scope.selected);
    launches += node->type == NODE_IS_KERNEL;
  }
  return selected;
}

static u64 run_whole(Call *launch, const Executable *executable) {
  Buffer ops = {0};
  launch->gaps |= GAP_WHOLE_GRAPH;
  // Such a node may record an event or wait for one, and is no op.
  FOR_EACH (Node, node, executable->nodes)
    if (node->type == NODE_IS_INERT) launch->field.edge = EDGE_UNKNOWN;
  FOR_EACH (Node, node, executable->nodes) {
    if (node->disabled) continue;
    if (node->type == NODE_IS_INERT) {
      global_lock();
      node_track_memory(launch->runtime, node, true);
      global_unlock();
      continue;
    }
    Call call = node_call(launch, executable, node);
    if (node->type == NODE_IS_HOST) call.gaps = 0;
    Op *op = op_begin(&call, node_op_kind(node));
    *APPEND(ops, Op *) = op;
  }
  u64 result = call_real(launch);
  FOR_EACH (Op *, op, ops) op_end(*op, (int)result);
  buffer_free(&ops);
  return result;
}

// The program's stream must wait for all that was queued, even if a node has failed.
static void end_split(const Call *launch, Executable *executable, const Branches *branches) {
  guard_leave();  // A failure has silenced our calls.
  branches_join(branches);
  branches_set_mark(&executable->last_launch, launch);
}

static int run_split(const Call *launch, Executable *executable, const Branches *branches) {
  STORE(channel->split_graphs, 1);
  FOR_EACH (Node, node, executable->nodes) {
    u64 stream = branches_enter(branches, &node->placement);
    if (!node->disabled) {
      Call call = node_call(launch, executable, node);
      call.field.stream = stream;
      if (branches->count > 1) node_place_in_branch(&call, node);
      Transfer transfer = {0};
      int status = run_node(&call, node, &transfer);
      if (status) {
        end_split(launch, executable, branches);
        // Up to HIP 6, each call that succeeds erases the last error, which the program may yet ask for.
        // No call sets it, so the node is made to fail again.
        call.field.stream = launch->field.stream;
        if (RUN(call.runtime, PEEK_ERROR, 0) == 0) queue_node(&call, node, &transfer);
        return status;
      }
    }
    branches_leave(branches, &node->placement);
  }
  end_split(launch, executable, branches);
  return 0;
}

u64 graph_launch(Call *call, Executable *executable) {
  // Launches of one graph run in order, whichever streams and threads they come from.
  pthread_mutex_lock(&executable->launching);
  branches_await_mark(&executable->last_launch, call);
  Branches branches;
  bool observed = should_observe(call, executable);
  int status = 0;
  if (observed && woven_begin(call, executable))
    status = woven_run(call, executable);
  else if ((observed = observed && branches_fork(&branches, call, &executable->nodes)))
    status = run_split(call, executable, &branches);
  pthread_mutex_unlock(&executable->launching);
  return observed ? (u64)status : run_whole(call, executable);
}
