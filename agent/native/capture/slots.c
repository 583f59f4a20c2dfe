#include "capture/slots.h"

#include "capture/workspace.h"

// The AFTER digests of the latest op. If the next op follows it directly, they serve as that one's BEFORE.
static struct {
  Workspace *workspace;
  u64 stream, epoch;
  pthread_t thread;
  Buffer regions;
} latest;

static void release_slot(Workspace *workspace, unsigned slot) {
  if (--workspace->slot_users[slot] == 0) *APPEND(workspace->free_slots, unsigned) = slot;
}

// The slot was zeroed, and the device writes the two lanes in any order.
static bool has_landed(const Workspace *workspace, unsigned slot) {
  return LOAD(workspace->results[slot].low) && LOAD(workspace->results[slot].high);
}

bool slots_have_landed(const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    for (Moment moment = BEFORE; moment <= AFTER; moment++)
      if (operand->slot[moment] && !has_landed(op->workspace, operand->slot[moment])) return false;
  return true;
}

static unsigned slot_among(const Buffer *regions, u64 address, u64 size) {
  FOR_EACH (JobRegion, region, *regions)
    if (region->address == address && region->size == size) return region->slot;
  return 0;
}

void slots_keep_as_latest(const Op *op, const Buffer *regions) {
  FOR_EACH (JobRegion, region, latest.regions) release_slot(latest.workspace, region->slot);
  latest.regions.size = 0;
  buffer_add(&latest.regions, regions->bytes, regions->size);
  latest.workspace = op->workspace;
  latest.stream = op->stream;
  latest.epoch = op->epoch;
  latest.thread = pthread_self();
  FOR_EACH (JobRegion, region, latest.regions) op->workspace->slot_users[region->slot]++;
}

void slots_assign(Op *op, Moment moment, Buffer *regions) {
  Workspace *workspace = op->workspace;
  bool follows_latest = moment == BEFORE && latest.workspace == workspace && latest.stream == op->stream &&
                        latest.epoch + 1 == op->epoch && pthread_equal(latest.thread, pthread_self());
  FOR_EACH (Operand, operand, op->operands) {
    if (!operand->wanted[moment] || operand->read_by_host) continue;
    if (!workspace_can_read(op, operand)) {
      op->gaps |= GAP_UNREADABLE;
      continue;
    }
    u64 address = device_address_of(operand);
    unsigned slot = slot_among(regions, address, operand->size);
    if (!slot && follows_latest && block_is_private(operand->block))
      slot = slot_among(&latest.regions, address, operand->size);
    if (!slot) {
      workspace->free_slots.size -= sizeof slot;
      slot = ITEMS(workspace->free_slots, unsigned)[COUNT(workspace->free_slots, unsigned)];
      workspace->results[slot] = (Digest){0, 0};
      *APPEND(*regions, JobRegion) = (JobRegion){address, operand->size, 0, slot};
    }
    workspace->slot_users[operand->slot[moment] = slot]++;
  }
}

void slots_withdraw(Op *op, Moment moment, unsigned slot) {
  FOR_EACH (Operand, operand, op->operands) {
    if (operand->slot[moment] != slot) continue;
    release_slot(op->workspace, slot);
    operand->slot[moment] = 0;
    op->gaps |= GAP_UNREADABLE;
  }
}

void slots_read(Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    for (Moment moment = BEFORE; moment <= AFTER; moment++) {
      unsigned slot = operand->slot[moment];
      if (slot && has_landed(op->workspace, slot)) {
        operand->digest[moment] = op->workspace->results[slot];
        operand->known[moment] = true;
        release_slot(op->workspace, slot);
      } else if (slot) {
        op->gaps |= GAP_NOT_WAITED;  // The slot stays taken, since the device may yet write it.
      }
    }
}

void slots_end_sharing(void) { latest.epoch = 0; }
void slots_forget(void) { latest.regions.size = 0; }
