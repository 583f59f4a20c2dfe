#include "graphs/woven.h"

#include "base/lock.h"
#include "capture/sightings.h"
#include "capture/workspace.h"
#include "graphs/calls.h"
#include "memory/blocks.h"
#include "memory/pools.h"
#include "memory/reach.h"
#include "ops/ops.h"
#include "ops/sending.h"

// The host digests ordinary memory itself, and can do so only once the nodes before have run.
static bool stays_in_blocks(const Call *launch, const Node *node) {
  Transfer transfer;
  if (node->type != NODE_IS_COPY && node->type != NODE_IS_MEMSET) return true;
  if (!node_transfer(launch, node, &transfer)) return false;
  global_lock();
  bool stays = block_at(launch->runtime, transfer.dst) &&
               (node->type == NODE_IS_MEMSET || block_at(launch->runtime, transfer.src));
  global_unlock();
  return stays;
}

// The ops of a launch hold all their slots at once, and each pointer may take one for either moment.
static size_t slots_wanted(const Node *node) {
  if (!node->kernel) return 2;
  size_t pointers = 0;
  global_lock();
  for (size_t at = 0; at + 8 <= node->args.size; at += 8) {
    u64 word = word_at(node->args.bytes + at);
    pointers += could_be_pointer(word) && block_at(NULL, word);
  }
  global_unlock();
  return 2 * pointers;
}

// Only a launch that is waited for can tell whether such a block is a pool.
static bool may_use_pool(const Node *node) {
  bool found = false;
  global_lock();
  for (size_t at = 0; node->kernel && at + 8 <= node->args.size; at += 8) {
    const Block *block = block_at(NULL, word_at(node->args.bytes + at));
    found |= block_may_be_pool(block) && !(block->pool && block->pool->state == POOL_WHOLE);
  }
  global_unlock();
  return found;
}

bool woven_begin(const Call *launch, Executable *executable) {
  if (!executable->twin || executable->twin->spoilt || pools_any_watched()) return false;
  bool needs_chain = launch->runtime->platform->extensible_graphs(launch->runtime) == EXTENSIBLE_CHAINS;
  size_t slots = 0;
  FOR_EACH (Node, node, executable->nodes) {
    if (node->placement.crowded || (needs_chain && node->placement.branch)) return false;
    if (node->disabled) continue;
    if (!stays_in_blocks(launch, node)) return false;
    if (!executable->twin->launched && may_use_pool(node)) return false;
    if (!executable->twin->launched) slots += slots_wanted(node);
  }
  if (slots >= SKETCH_SLOTS) executable->twin->spoilt = true;
  return twin_is_ready(executable->twin, launch->field.stream) &&
         jobs_begin(executable->twin->jobs, twin_clone(executable->twin)->job_count);
}

// No digest is shared across this.
static void note_other_work(void) {
  global_lock();
  sightings_note_wait();
  global_unlock();
}

static void gather_ops(const Call *launch, const Executable *executable, Buffer *ops) {
  Twin *twin = executable->twin;
  bool has_branches = false;
  FOR_EACH (Node, node, executable->nodes) has_branches |= node->placement.branch != 0;
  unsigned latest_job = 0, jobs[2];
  FOR_EACH (Node, node, executable->nodes) {
    if (node->disabled) continue;
    clone_jobs_of(twin_clone(twin), node->read_from, jobs);
    Call call = node_call(launch, executable, node);
    call.workspace = twin->workspace;
    call.gathered = jobs_regions(twin->jobs, jobs[BEFORE]);
    if (has_branches) node_place_in_branch(&call, node);
    if (has_branches && (!latest_job || jobs[BEFORE] != latest_job)) note_other_work();
    Op *op = op_begin(&call, node_op_kind(node));
    if (!op) break;
    op_end_ahead(*APPEND(*ops, Op *) = op, jobs_regions(twin->jobs, latest_job = jobs[AFTER]));
  }
  if (has_branches) note_other_work();
}

// On AMD a faulting kernel ends the process, and so can a host node anywhere.
static bool may_end_process(const Call *launch, const Executable *executable) {
  FOR_EACH (Node, node, executable->nodes)
    if (node->type == NODE_IS_HOST) return true;
  return launch->runtime->platform->on_hsa;
}

static void send_in_flight(const Buffer *ops) {
  global_lock();
  FOR_EACH (Op *, op, *ops) op_send_in_flight(*op);
  global_unlock();
}

int woven_run(const Call *launch, Executable *executable) {
  Twin *twin = executable->twin;
  Buffer ops = {0};
  gather_ops(launch, executable, &ops);
  bool rows_first = may_end_process(launch, executable);
  if (rows_first) send_in_flight(&ops);
  u64 arguments[ARGUMENT_SLOTS];
  memcpy(arguments, launch->arguments, sizeof arguments);
  Call call = *launch;
  call.arguments = arguments;
  bool sent = jobs_send(twin->jobs, launch->field.stream);
  if (sent) arguments[0] = twin->exec;
  int status = (int)call_real(&call);
  // After a failure, no more calls can be made. So nothing tells when the device is done with the jobs.
  if (status) twin->jobs = NULL;
  if (!status) jobs_end(twin->jobs, launch->field.stream);
  branches_set_mark(&executable->last_launch, launch);
  if (!rows_first) send_in_flight(&ops);
  twin->launched = true;
  twin->spoilt = status || !sent;
  global_lock();
  if (twin->spoilt) sightings_note_wait();
  FOR_EACH (Op *, op, ops) op_confirm(*op, status, !twin->spoilt);
  global_unlock();
  buffer_free(&ops);
  return status;
}
