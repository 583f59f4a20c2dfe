#include "capture/shadows.h"

#include "base/lock.h"
#include "capture/fetch.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "memory/blocks.h"
#include "runtime/guard.h"

enum { ALIGNMENT = 256 };
static const u64 HOST_SHADOW_BYTES = 2ULL << 30;  // For all of one op's.

static Block *room_for_shadows(Op *op) {
  workspace_staging(op);  // Gives the op its workspace.
  global_lock();
  Workspace *workspace = op->workspace;
  if (!workspace->shadow) {
    u64 address = 0, size = ASK(op->runtime, ALLOCATE, AT(address), SHADOW_BYTES) ? 0 : SHADOW_BYTES;
    blocks_exclude_own((void *)address, size);
    workspace->shadow =
        block_create(&(MemoryFacts){address, size, 0, address, MEMORY_DEVICE, op->device}, true);
  }
  global_unlock();
  return workspace->shadow;
}

Operand shadow_take(Op *op, const Operand *operand, u64 size, u64 *used) {
  Block *room = room_for_shadows(op);
  u64 offset = *used + (operand->address - *used) % ALIGNMENT;
  Operand shadow = {.block = room,
                    .allocation = &room->base,
                    .address = room->base.facts.address + offset,
                    .size = least(size, room->base.facts.size - least(offset, room->base.facts.size))};
  if (!fetch_queue_copy(op, operand->block, operand->address, (char *)shadow.address, shadow.size, op->stream,
                        TO_HOST))
    shadow.size = 0;
  *used = offset + shadow.size;
  return shadow;
}

Operand shadow_take_to_host(Op *op, const Operand *operand, u64 size, u64 *used) {
  size = least(size, HOST_SHADOW_BYTES - least(*used, HOST_SHADOW_BYTES));
  char *bytes = malloc(size);  // Unlike `reallocate`, it lets the recording go on without.
  Operand shadow = {.address = (u64)bytes, .size = bytes ? size : 0, .shape = {.height = 1, .depth = 1}};
  shadow_update_on_host(op, operand, &shadow, 0, size);
  *used += shadow.size;
  return shadow;
}

void shadow_update_on_host(Op *op, const Operand *operand, Operand *shadow, u64 start, u64 stop) {
  for (u64 size; start < least(stop, shadow->size); start += size) {
    size = least(least(stop, shadow->size) - start, STAGING_BYTES);
    char *staging = workspace_staging(op);
    bool queued = staging && fetch_queue_copy(op, operand->block, operand->address + start, staging, size,
                                              op->stream, TO_HOST);
    bool ended = waiting_until_idle(op);
    if (!ended) workspace_abandon_staging(op);
    if (queued && ended)
      memcpy((char *)shadow->address + start, staging, size);
    else
      shadow->size = start;
  }
}

u64 shadow_end_of_changes(Op *op, const Operand *operand, const Operand *shadow, u64 start, u64 stop) {
  char *now = workspace_staging(op);
  if (!now) return stop;
  char *then = now + CHUNK_BYTES;
  u64 size = stop - start;
  bool queued =
      fetch_queue_copy(op, operand->block, operand->address + start, now, size, op->stream, TO_HOST) &&
      fetch_queue_copy(op, shadow->block, shadow->address + start, then, size, op->stream, TO_HOST);
  if (!waiting_until_idle(op)) {
    workspace_abandon_staging(op);
    return stop;
  }
  while (queued && size >= 8 && word_at(now + size - 8) == word_at(then + size - 8)) size -= 8;
  while (queued && size && now[size - 1] == then[size - 1]) size--;
  return start + size;
}
