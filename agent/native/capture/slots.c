#include "capture/slots.h"

#include "capture/contents.h"
#include "capture/workspace.h"
#include "wire/session.h"

// An op holds slots for two moments while the last op's are kept, so it must not need them all.
enum { MAX_SKETCHES_AT_ONCE = SKETCH_SLOTS / 4 };

// The AFTER digests of the latest op. If the next op follows it directly, they serve as that one's BEFORE.
static struct {
  Workspace *workspace;
  u64 stream, epoch;
  pthread_t thread;
  Buffer regions;
} latest;

static void release_slot(Workspace *workspace, unsigned slot) {
  if (--workspace->slot_users[slot] == 0) workspace_free_slot(workspace, slot);
}

static unsigned take_slot(Workspace *workspace, bool with_sketch) {
  Buffer *unused = with_sketch ? &workspace->free_sketch_slots : &workspace->free_slots;
  unused->size -= sizeof(unsigned);
  return ITEMS(*unused, unsigned)[COUNT(*unused, unsigned)];
}

static bool has_landed(const Workspace *workspace, unsigned slot) {
  typedef Word __attribute__((may_alias)) AnyWord;
  if (!LOAD(workspace->results[slot].low) || !LOAD(workspace->results[slot].high)) return false;
  for (size_t i = 0; slot < SKETCH_SLOTS && i < sizeof(Sketch) / sizeof(Word); i++)
    if (LOAD(((const AnyWord *)&workspace->sketches[slot])[i]) == ~0ULL) return false;
  return true;
}

bool slots_suffice(const Op *op, bool for_sketches) {
  size_t count = COUNT(op->operands, Operand), sketches = 0;
  FOR_EACH (Operand, operand, op->operands) sketches += for_sketches && operand->floats.format;
  return COUNT(op->workspace->free_slots, unsigned) >= count &&
         COUNT(op->workspace->free_sketch_slots, unsigned) >= least(sketches, MAX_SKETCHES_AT_ONCE);
}

bool slots_have_landed(const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    for (Moment moment = BEFORE; moment <= AFTER; moment++)
      if (operand->slot[moment] && !has_landed(op->workspace, operand->slot[moment])) return false;
  FOR_EACH (Sweep, sweep, op->sweeps)
    if (sweep->slot && !has_landed(op->workspace, sweep->slot)) return false;
  return true;
}

bool slots_are_held_by(const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    if (operand->slot[BEFORE] || operand->slot[AFTER]) return true;
  FOR_EACH (Sweep, sweep, op->sweeps)
    if (sweep->slot) return true;
  return false;
}

static unsigned slot_among(const Buffer *regions, const JobRegion *wanted) {
  FOR_EACH (JobRegion, region, *regions)
    if (region->address == wanted->address && region->size == wanted->size &&
        (!wanted->format || (region->format == wanted->format && region->floats_size == wanted->floats_size)))
      return region->slot;
  return 0;
}

void slots_end_sharing(void) {
  FOR_EACH (JobRegion, region, latest.regions) release_slot(latest.workspace, region->slot);
  latest.regions.size = 0;
}

void slots_keep_as_latest(const Op *op, const Buffer *regions) {
  slots_end_sharing();
  buffer_add(&latest.regions, regions->bytes, regions->size);
  latest.workspace = op->workspace;
  latest.stream = op->stream;
  latest.epoch = op->epoch;
  latest.thread = pthread_self();
  FOR_EACH (JobRegion, region, latest.regions) op->workspace->slot_users[region->slot]++;
}

// Half of all that is read are inputs, whose sketches were made as they were written.
static bool needs_sketch(const Op *op, const Operand *operand, Moment moment) {
  Floats floats = floats_of(operand);
  u64 part = hash_step(hash_step(operand->address, operand->size), floats.size << 8 | floats.format);
  part = hash_step(part, session_generation) | 1;
  bool spared = op->kind == OP_LAUNCH && floats.use == USE_INPUT && floats.size >= SPARED_BYTES &&
                block_is_private(operand->block);
  if (spared && (moment == AFTER || operand->allocation->sketched == part)) return false;
  if (spared || (moment == AFTER && operand->floats.use != USE_INPUT)) operand->allocation->sketched = part;
  return floats.format;
}

// A sweep is often of the very bytes that an operand has, since allocators reuse their places.
static void assign_sweeps(Op *op, Moment moment, Buffer *regions) {
  Workspace *workspace = op->workspace;
  FOR_EACH (Sweep, sweep, op->sweeps) {
    if (sweep->moment != moment) continue;
    if (!workspace->free_sketch_slots.size) sweep->floats = (Floats){0};
    JobRegion region = {sweep->address, sweep->size, sweep->floats.size, sweep->floats.format, 0, 0};
    sweep->slot = slot_among(regions, &region);
    if (!sweep->slot && (region.format || workspace->free_slots.size)) {
      region.slot = sweep->slot = take_slot(workspace, region.format);
      *APPEND(*regions, JobRegion) = region;
    }
    if (sweep->slot) workspace->slot_users[sweep->slot]++;
  }
}

void slots_assign(Op *op, Moment moment, Buffer *regions) {
  Workspace *workspace = op->workspace;
  bool follows_latest = moment == BEFORE && latest.workspace == workspace && latest.stream == op->stream &&
                        latest.epoch + 1 == op->epoch && pthread_equal(latest.thread, pthread_self());
  size_t sketches_left = least(COUNT(workspace->free_sketch_slots, unsigned), MAX_SKETCHES_AT_ONCE);
  FOR_EACH (Operand, operand, op->operands) {
    if (!operand->wanted[moment] || operand->read_by_host) continue;
    if (!workspace_can_read(op, operand)) {
      op->gaps |= GAP_UNREADABLE;
      continue;
    }
    operand->sketched[moment] = needs_sketch(op, operand, moment) && sketches_left;
    Floats floats = operand->sketched[moment] ? floats_of(operand) : (Floats){0};
    JobRegion region = {device_address_of(operand), operand->size, floats.size, floats.format, 0, 0};
    unsigned slot = slot_among(regions, &region);
    if (!slot && follows_latest && block_is_private(operand->block))
      slot = slot_among(&latest.regions, &region);
    if (!slot) {
      region.slot = slot = take_slot(workspace, floats.format);
      sketches_left -= floats.format != FLOAT_NONE;
      *APPEND(*regions, JobRegion) = region;
    }
    workspace->slot_users[operand->slot[moment] = slot]++;
  }
  assign_sweeps(op, moment, regions);
}

void slots_withdraw(Op *op, Moment moment, unsigned slot) {
  FOR_EACH (Operand, operand, op->operands) {
    if (operand->slot[moment] != slot) continue;
    release_slot(op->workspace, slot);
    operand->slot[moment] = 0;
    op->gaps |= GAP_UNREADABLE;
  }
  FOR_EACH (Sweep, sweep, op->sweeps) {
    if (sweep->slot != slot) continue;
    release_slot(op->workspace, slot);
    sweep->slot = 0;
  }
}

// What an output held before matters only in telling a new NaN or Inf from one that lay there.
static bool is_worth_keeping(const Op *op, const Operand *operand, Moment moment) {
  if (moment == AFTER || operand->floats.use != USE_OUTPUT) return true;
  if (!operand->sketched[AFTER] || !operand->slot[AFTER]) return false;
  const Sketch *after = &op->workspace->sketches[operand->slot[AFTER]];
  return after->nans || after->positive_infinities || after->negative_infinities;
}

void slots_read(Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    for (Moment moment = BEFORE; moment <= AFTER; moment++) {
      unsigned slot = operand->slot[moment];
      if (slot && has_landed(op->workspace, slot)) {
        operand->digest[moment] = op->workspace->results[slot];
        operand->known[moment] = true;
        if (operand->sketched[moment] && is_worth_keeping(op, operand, moment))
          contents_send_sketch(op, operand->digest[moment], floats_of(operand),
                               &op->workspace->sketches[slot]);
        release_slot(op->workspace, slot);
      } else if (slot) {
        op->gaps |= GAP_NOT_WAITED;  // The slot stays taken, since the device may yet write it.
      }
    }
  FOR_EACH (Sweep, sweep, op->sweeps) {
    if (!(sweep->known = sweep->slot && has_landed(op->workspace, sweep->slot))) continue;
    sweep->found = op->workspace->results[sweep->slot];
    if (sweep->floats.format)
      contents_send_sketch(op, sweep->found, sweep->floats, &op->workspace->sketches[sweep->slot]);
    release_slot(op->workspace, sweep->slot);
  }
}

void slots_forget(void) { latest.regions.size = 0; }
