#include "capture/sightings.h"

#include "wire/channel.h"

// The epoch rises with each op that may write GPU memory, or after which someone else may. A sighting is sure
// to hold only in the epoch in which it was made. An op's own epoch is the one that its writes would begin.
static u64 epoch = 1;
// The epoch of the latest op whose writes were not all seen. Older sightings prove nothing.
static u64 last_unseen_write;

static bool may_write(const Op *op) {
  if (op->kind == OP_COPY && op->operands.size) return ITEMS(op->operands, Operand)[0].block != NULL;
  return op->kind == OP_LAUNCH || op->kind == OP_MEMSET || (op->gaps & GAP_UNDECODED);
}

void sightings_begin(Op *op) {
  bool others_run = last_unseen_write || channel->capture == CAPTURE_DIGESTS;
  op->epoch = epoch + 1;
  if (may_write(op) || (op->kind == OP_ALLOCATE && others_run)) epoch++;
  if (may_write(op) && op->observation == UNOBSERVED) last_unseen_write = epoch;
  // Once the program has waited, a network card or the host itself may write device memory, as under MPI.
  if (op_synchronises(op)) epoch++;
}

void sightings_note_wait(void) { epoch++; }

static Sighting *sighting_of(const Operand *operand) {
  Sighting *all = operand->allocation->sightings;
  for (size_t i = 0; i < LENGTH(operand->allocation->sightings); i++)
    if (all[i].address == operand->address && all[i].size == operand->size &&
        all[i].epoch > last_unseen_write)
      return &all[i];
  return NULL;
}

bool sightings_recall(const Op *op, const Operand *operand, Digest *digest) {
  const Sighting *sighting = block_is_private(operand->block) ? sighting_of(operand) : NULL;
  if (!sighting || sighting->epoch + 1 != op->epoch) return false;
  *digest = sighting->digest;
  return true;
}

static void forget_overlapping(const Operand *operand) {
  Sighting *all = operand->allocation->sightings;
  for (size_t i = 0; i < LENGTH(operand->allocation->sightings); i++)
    if (all[i].address < operand->address + operand->size && operand->address < all[i].address + all[i].size)
      all[i] = (Sighting){0};
}

// In place of the same region's sighting, or else of the oldest.
static void remember(const Operand *operand, Digest digest, u64 when) {
  Sighting *all = operand->allocation->sightings, *place = sighting_of(operand);
  if (!place) {
    place = all;
    for (size_t i = 1; i < LENGTH(operand->allocation->sightings); i++)
      if (all[i].epoch < place->epoch) place = &all[i];
  }
  *place = (Sighting){operand->address, operand->size, when, digest};
}

static void find_outside_writes(Op *op) {
  FOR_EACH (Operand, operand, op->operands) {
    // Queued ops of several streams need not have run in this order, so a difference would prove nothing.
    if (!operand->block || !operand->known[BEFORE] ||
        (op->observation == QUEUED && block_is_private(operand->block)))
      continue;
    const Sighting *sighting = sighting_of(operand);
    if (!sighting || same_digest(sighting->digest, operand->digest[BEFORE])) continue;
    operand->written_outside = true;
    operand->outside = sighting->digest;
  }
}

void sightings_note_replacement(Op *op, Operand *operand) {
  find_outside_writes(op);  // While the sightings still tell.
  forget_overlapping(operand);
  operand->replaced = true;
}

void sightings_end(Op *op) {
  if (op->status || op->observation == UNOBSERVED) return;
  if (op->gaps & ~(GAP_SIZE_LIMIT | GAP_DEFERRED)) last_unseen_write = most(last_unseen_write, op->epoch);
  find_outside_writes(op);
  FOR_EACH (Operand, operand, op->operands) {
    bool unchanged = operand->known[BEFORE] && (operand->role == ROLE_SOURCE ||
                                                same_digest(operand->digest[BEFORE], operand->digest[AFTER]));
    if (operand->block && !unchanged) forget_overlapping(operand);
  }
  FOR_EACH (Operand, operand, op->operands) {
    Moment moment = last_moment_of(operand);
    if (operand->block && operand->known[moment])
      remember(operand, operand->digest[moment], op->epoch - !may_write(op));
  }
  FOR_EACH (Operand, operand, op->operands)
    if (operand->replaced) forget_overlapping(operand);
}
