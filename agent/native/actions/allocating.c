// The actions that make and destroy memory.
#include "actions/allocating.h"

#include "actions/actions.h"
#include "base/clock.h"
#include "base/lock.h"
#include "capture/cells.h"
#include "capture/sweeping.h"
#include "capture/turn.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "graphs/capturing.h"
#include "memory/blocks.h"
#include "memory/reach.h"
#include "memory/seams.h"
#include "memory/tensor_map.h"
#include "ops/operands.h"
#include "ops/ops.h"
#include "runtime/helpers.h"
#include "wire/channel.h"

// A larger block gets no snapshot when it is allocated, as reading it would commit all its pages.
enum { MAX_BIRTH_SNAPSHOT = 64 << 20 };

void wait_for_readers(Block *block, int own_reads) {
  if (channel->capture == CAPTURE_CALLS) return;
  for (Pacer pacer = {0}; block->base.users > own_reads && !block->off_limits;)
    if (pace_unlocked(&pacer) > channel->wait_ns) STORE(block->off_limits, true);
}

void retire_block(Block *block, int own_reads) {
  allocation_retain(&block->base);
  block_remove(block);
  wait_for_readers(block, own_reads + 1);
  allocation_release(&block->base);
}

Operand *add_subject(Op *op, Block *block, u64 address, u64 size) {
  return operands_add(op, "memory", ROLE_SUBJECT, address, &(Reach){block, &block->base, size, false});
}

void fill_fresh(Op *op, const MemoryFacts *facts, u64 address, u64 size) {
  if (!channel->fill || facts->kind == MEMORY_REGISTERED || facts->kind == MEMORY_IMPORTED) return;
  int byte = channel->fill == FILL_NAN ? 0xff : 0;  // All ones is a NaN in every IEEE format.
  if (facts->host_address) {
    memset((void *)facts->host_address, byte, size);
    return;
  }
  bool in_order = facts->kind == MEMORY_POOLED;
  u64 stream = in_order ? op->stream : workspace_stream(op);
  // A memset cannot be withdrawn, and a late one would land on the program's data. So it is queued only in a
  // stream that is seen to be moving, and is then waited for however long it takes.
  if (!in_order && !workspace_stream_is_moving(op)) {
    op->gaps |= GAP_NOT_WAITED;
    return;
  }
  for (u64 end = address + size, stop; address < end; address = stop) {
    global_lock();
    stop = least(end, seam_after(address));
    global_unlock();
    runtime_set(op->runtime, address, byte, 1, stop - address, stream);
  }
  if (!in_order) waiting_for_stream(op->runtime, stream, UINT64_MAX);
}

static bool describe_new(const Call *call, const Op *op, MemoryFacts *facts) {
  const Fields *f = &call->field;
  u64 address = f->out ? word_at((const void *)f->out) : f->address;
  u64 size = (f->out_size ? word_at((const char *)f->out_size + f->offset) : f->size) * f->height * f->depth;
  *facts = (MemoryFacts){address, size, 0, address, f->kind, op->device};
  if (!address) return false;
  if (f->kind == MEMORY_DEVICE || f->kind == MEMORY_POOLED) return size;
  MemoryFacts found = {0};
  bool known = call->runtime->platform->describe_memory(call->runtime, address, &found);
  if (f->kind == MEMORY_IMPORTED) {
    if (!size && known) facts->size = found.address + found.size - address;
  } else if (known && found.kind == MEMORY_DEVICE) {
    facts->kind = MEMORY_DEVICE;  // As from hipHostAlloc in HIP 5.2.
  } else {
    facts->host_address = address;
    facts->device_address =
        known && found.device_address ? found.device_address + (address - found.address) : 0;
  }
  return facts->size;
}

// A driver's fresh pages are zeros. Without values, a diff could not tell any other start from the host's
// data.
static bool has_garbage(const MemoryFacts *facts) {
  const char *bytes = (const char *)facts->host_address;
  return facts->kind == MEMORY_PINNED && bytes &&
         (*bytes || memcmp(bytes, bytes + 1, least(facts->size, 4096) - 1));
}

u64 on_allocate(Call *call) {
  if (stream_is_capturing(call)) return call_real(call);
  Op *op = op_begin(call, OP_ALLOCATE);
  u64 result = call_real(call);
  MemoryFacts facts;
  if (op && (int)result == 0 && describe_new(call, op, &facts)) {
    if (call->field.width) {
      op_add_detail(op, "width", call->field.width);
      op_add_detail(op, "pitch", facts.size / call->field.height / call->field.depth);
    }
    fill_fresh(op, &facts, facts.address, facts.size);
    if (!channel->fill && has_garbage(&facts)) op_add_detail(op, "garbage", 1);
    // Against a snapshot of fresh host memory, the program's first writes stand out from garbage.
    if (facts.host_address && facts.kind != MEMORY_REGISTERED && facts.size <= MAX_BIRTH_SNAPSHOT &&
        channel->capture == CAPTURE_VALUES &&
        (!channel->last_launch || LOAD(channel->launches) < channel->last_launch) &&
        (op->has_turn = turn_take()))
      op->observation = WAITED;
    global_lock();
    Block *block = blocks_add(&facts, false);
    block->base.born = op->number - 1;
    // The device may know host memory by another address, and a pointer table may hold that one.
    block_at(op->runtime, facts.device_address);
    add_subject(op, block, facts.address, facts.size)->wanted[AFTER] = op->has_turn;
    global_unlock();
  }
  if (op && call->field.size) op_add_detail(op, "size", call->field.size);
  op_end(op, (int)result);
  return result;
}

// What a free takes away, which must come back if it fails.
typedef struct {
  Buffer tensors;
  MemoryFacts alias;  // Host memory under the address by which the device knows it.
} Belongings;

// Before the real free, so that no op starts to read the block meanwhile.
static Block *bury(Op *op, const Call *call, Belongings *taken) {
  Block *block = block_at(NULL, call->field.address);
  // HIP's blocking calls free a block by any pointer into it.
  if (!block || (block->base.facts.address != call->field.address && !call->field.blocking)) return NULL;
  add_subject(op, block, block->base.facts.address, block->base.facts.size);
  // Digests queued in the stream that frees it run first anyway.
  bool in_order =
      !call->field.blocking && op->stream == block->last_stream && channel->capture == CAPTURE_DIGESTS;
  if (in_order)
    sweeping_queue(op, block->base.facts.address, block->base.facts.size);
  else
    sweeping_do(block->base.facts.address, block->base.facts.size);
  Block *alias = block_at(NULL, block->base.facts.device_address);
  const Tensor *tensor;
  for (u64 next = block->base.facts.address, end = end_of(&block->base);
       next < end && (tensor = tensor_map_first_in(next, end - next)); next = end_of(&tensor->base))
    *APPEND(taken->tensors, Tensor) = *tensor;
  block_bury(block);
  if (alias && alias != block) {
    taken->alias = alias->base.facts;
    retire_block(alias, 0);
  }
  if (!in_order) wait_for_readers(block, USERS_PER_OPERAND);
  return block;
}

static void unbury(Block *block, const Belongings *taken) {
  if (block->base.removed) return;
  block->buried = false;
  STORE(block->off_limits, false);
  if (taken->alias.size) blocks_add(&taken->alias, true);
  FOR_EACH (Tensor, old, taken->tensors) {
    const MemoryFacts *facts = &old->base.facts;
    if (tensor_map_first_in(facts->address, facts->size)) continue;  // Another thread has reused its place.
    Tensor *tensor = tensor_map_put(facts->address, facts->size, old->identity, old->state);
    tensor->base.id = old->base.id;
    tensor->base.born = old->base.born;
    tensor->base.older_than_recording = old->base.older_than_recording;
  }
}

u64 on_free(Call *call) {
  cells_settle_within(call->field.address, 1);
  Op *op = call->field.address && !stream_is_capturing(call) ? op_begin(call, OP_FREE) : NULL;
  if (!op) return call_real(call);
  global_lock();
  Belongings taken = {0};
  Block *block = bury(op, call, &taken);
  global_unlock();
  u64 result = call_real(call);
  global_lock();
  // The runtime still vouches for a block that went back to a pool or is freed in a stream, so that one stays
  // buried until its place is reused.
  if (block && (int)result)
    unbury(block, &taken);
  else if (block && block->base.facts.kind != MEMORY_POOLED && call->field.blocking)
    block_remove(block);
  global_unlock();
  buffer_free(&taken.tensors);
  op_end(op, (int)result);
  return result;
}

u64 on_export_memory(Call *call) {
  global_lock();
  Block *block = block_at(call->runtime, call->field.address);
  if (block) {
    block->shared = true;
    sweeping_do(block->base.facts.address, block->base.facts.size);
  }
  global_unlock();
  return call_real(call);
}
