#include "memory/allocation.h"

#include "base/heap.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/rows.h"
#include "wire/session.h"

enum { MAX_SPARE_TENSORS = 4096 };

static u64 last_id;
// A tensor is made for nearly every launch, and mostly freed by another thread, which makes malloc slow.
static Tensor *spare_tensors[MAX_SPARE_TENSORS];
static size_t spare_count;

static void begin(Allocation *allocation, const MemoryFacts *facts) {
  allocation->facts = *facts;
  allocation->born = session_op_count;
  allocation->serial = memory_next_serial();
}

Block *block_create(const MemoryFacts *facts, bool older_than_recording) {
  Block *block = allocate_zeroed(facts->kind == MEMORY_SYMBOL ? sizeof(Symbol) : sizeof(Block));
  begin(&block->base, facts);
  block->base.older_than_recording = older_than_recording;
  block->shared = facts->kind == MEMORY_IMPORTED;
  return block;
}

Tensor *tensor_create(u64 address, u64 size, u64 identity, TensorState state) {
  Tensor *tensor = spare_count ? spare_tensors[--spare_count] : allocate_zeroed(sizeof *tensor);
  tensor->base.storages.size = 0;
  *tensor = (Tensor){.base.storages = tensor->base.storages, .state = state, .identity = identity};
  begin(&tensor->base, &(MemoryFacts){.address = address, .size = size, .kind = MEMORY_TENSOR});
  return tensor;
}

// NULL if it is a tensor.
static Block *block_in(Allocation *allocation) {
  return allocation->facts.kind == MEMORY_TENSOR ? NULL : as_block(allocation);
}

void allocation_release(Allocation *allocation) {
  if (--allocation->users || !allocation->removed) return;
  Block *block = block_in(allocation);
  if (!block && spare_count < MAX_SPARE_TENSORS) {
    spare_tensors[spare_count++] = as_tensor(allocation);
    return;
  }
  if (block) {
    buffer_free(&block->pointers);
    free(block->name);
  }
  if (block && block->pool) {
    free(block->pool->cells);
    buffer_free(&block->pool->arrays);
    free(block->pool);
  }
  buffer_free(&allocation->storages);
  free(allocation);
}

static void send_allocation(Allocation *allocation) {
  static const char *const kinds[] = {MEMORY_NAMES};
  const MemoryFacts *facts = &allocation->facts;
  const Block *block = block_in(allocation);
  PACK_ROW(ALLOCATIONS, pack_int(&outbox, channel->process), pack_int(&outbox, allocation->id),
           pack_int(&outbox, facts->address), pack_int(&outbox, facts->size),
           pack_text(&outbox, kinds[facts->kind]), pack_int(&outbox, facts->device),
           pack_text(&outbox, block ? block->name : NULL),
           pack_int_if(&outbox, !allocation->older_than_recording, allocation->born),
           pack_int_if(&outbox, allocation->scratch, 1));
  rows_send(NULL, 0);
}

u64 allocation_id(Allocation *allocation) {
  if (!allocation->id) {
    allocation->id = ++last_id;
    send_allocation(allocation);
  }
  return allocation->id;
}

void allocation_changed(Allocation *allocation) {
  if (allocation->id) send_allocation(allocation);
}

void allocation_ids_reset(void) { last_id = 0; }
