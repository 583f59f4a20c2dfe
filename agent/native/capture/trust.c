#include "capture/trust.h"

#include "base/heap.h"
#include "base/map.h"
#include "capture/sweeps.h"
#include "capture/workspace.h"
#include "memory/blocks.h"
#include "wire/channel.h"
#include "wire/session.h"

enum {
  // An H100 reads 64 MiB in the time of a few small launches. Below that, deferring would gain little.
  DEFERRED_BYTES = 64 << 20,
  // A launch with fewer threads than its operand has pages is taken to write a small part of it.
  BYTES_PER_THREAD = 4096,
  MEASURED_WRITES = 2,  // So many such writes come before any is deferred, so that one-offs stay exact.
  // The uses between two sweeps. A sweep costs a trusted region two passes, and a deferred one three.
  TRUSTED_USES = 64,
  DEFERRED_USES = 512,
  MAX_ROUTES = 1 << 17
};

typedef struct {
  u64 address;
  Trust *trust;
} Entry;

static Buffer table;  // Of Entry, sorted. Its regions do not overlap.
// Declarations can lie, so a kernel must also have been seen to leave that argument alone.
static Map conduct;
enum { ONLY_READ = 1, WROTE };
static bool betrayed;  // A sweep has failed. The next stray write should be seen at once.
static bool closed;
static u64 last_ended;  // The number of an op. They end in order.

static Trust *trust_at(size_t index) { return ITEMS(table, Entry)[index].trust; }

static size_t first_reaching(u64 address) {
  size_t index = count_below(&table, sizeof(Entry), address);
  return index - (index && trust_at(index - 1)->address + trust_at(index - 1)->size > address);
}

static Trust *within(size_t index, u64 address, u64 size) {
  return index < COUNT(table, Entry) && trust_at(index)->address < address + size ? trust_at(index) : NULL;
}

static Trust *first_in(u64 address, u64 size) { return within(first_reaching(address), address, size); }

static void release(Trust *trust) {
  if (trust && --trust->users == 0) free(trust);
}

static void take_out(size_t index) {
  release(trust_at(index));
  buffer_splice(&table, index * sizeof(Entry), sizeof(Entry), NULL, 0);
}

static Trust *enter(const Op *op, const Operand *operand, u64 address, u64 size, Floats floats) {
  Allocation *allocation = operand->allocation;
  Trust *trust = allocate_zeroed(sizeof *trust);
  *trust = (Trust){.address = address,
                   .size = size,
                   .block = operand->block->base.serial,
                   .part = {allocation_id(allocation), address - allocation->facts.address, size, op->number},
                   .workspace = op->workspace,
                   .lane = op->lane,
                   .floats = floats,
                   .users = 1};
  buffer_splice(&table, first_reaching(address) * sizeof(Entry), 0, &(Entry){address, trust}, sizeof(Entry));
  return trust;
}

// Takes it out of the table. A sweep that cannot be made stays counted as unverified.
static void retire(Op *op, size_t index) {
  Trust *trust = trust_at(index);
  Block *block = trust->saving ? block_at(NULL, trust->address) : NULL;
  if (block && block->base.serial == trust->block && trust->address + trust->size <= end_of(&block->base) &&
      !block->off_limits && trust->workspace == op->workspace) {
    trust->users++;
    allocation_retain(&block->base);
    *APPEND(op->sweeps, Sweep) =
        (Sweep){.trust = trust,
                .block = block,
                .address = trust->address,
                .size = trust->size,
                .floats = trust->saving == SAVING_DEFERRED ? trust->floats : (Floats){0}};
  }
  take_out(index);
}

static bool may_be_spared(const Op *op, const Operand *operand) {
  const Block *block = operand->block;
  return operand->size >= SPARED_BYTES && block_is_private(block) && !block->used_by_mpi &&
         block_goes_seen(block) && block->base.facts.kind != MEMORY_MANAGED &&
         device_address_of(operand) == operand->address && workspace_can_read(op, operand);
}

static bool is_declared_input(const Op *op, const Operand *operand) {
  return op->kind == OP_LAUNCH && operand->floats.use == USE_INPUT;
}

static u64 route_of(const Op *op, const Operand *operand) {
  return hash_step(hash_step(op->kernel->id, operand->depth), operand->held_at) | 1;
}

static bool only_reads(const Op *op, const Operand *operand) {
  return is_declared_input(op, operand) && map_get(&conduct, route_of(op, operand)) == ONLY_READ;
}

static bool writes_sparsely(const Op *op, const Operand *operand) {
  return op->kind == OP_LAUNCH && operand->floats.use == USE_IN_PLACE && operand->size >= DEFERRED_BYTES &&
         operand->size / BYTES_PER_THREAD > op->threads && may_be_spared(op, operand);
}

// Ops of other lanes may race with the ones that are spared, and only their own digests would show that.
static bool continues(const Op *op, const Operand *operand, const Trust *trust) {
  return trust->workspace == op->workspace && trust->lane == op->lane &&
         trust->part.allocation == operand->allocation->id &&
         (trust->last_use == op->number ||
          trust->uses < (trust->saving == SAVING_DEFERRED ? DEFERRED_USES : TRUSTED_USES));
}

// Both runs must defer the same ops, or their sweeps could not be compared. So deferring, unlike trusting,
// must not depend on which digests have landed.
static Saving saving_for(const Op *op, const Operand *operand, const Trust *trust) {
  if (!trust || !continues(op, operand, trust) || !may_be_spared(op, operand)) return SAVING_NONE;
  if (trust->saving == SAVING_DEFERRED) {
    bool huge_input = is_declared_input(op, operand) && operand->size >= DEFERRED_BYTES;
    return huge_input || writes_sparsely(op, operand) ? SAVING_DEFERRED : SAVING_NONE;
  }
  bool inside =
      trust->address <= operand->address && operand->address + operand->size <= trust->address + trust->size;
  return inside && !betrayed && only_reads(op, operand) ? SAVING_TRUSTED : SAVING_NONE;
}

// Otherwise it is another view of the region, which needs one digest and sketch of its own.
static bool is_as_written(const Operand *operand, const Trust *trust) {
  Floats floats = floats_of(operand);
  return trust->size == operand->size && (!floats.format || same_floats(floats, trust->floats));
}

// A region that is measured whole anyway is swept by the same digest.
static bool can_stay(const Op *op, const Operand *operand, const Trust *trust) {
  if (saving_for(op, operand, trust)) return true;
  bool covered =
      operand->address <= trust->address && trust->address + trust->size <= operand->address + operand->size;
  if (trust->saving == SAVING_DEFERRED) return !covered && continues(op, operand, trust);
  return operand->role == ROLE_SOURCE || (!covered && only_reads(op, operand));
}

static void retire_what_it_disturbs(Op *op, Operand *operand) {
  size_t index = first_reaching(operand->address);
  for (Trust *trust; (trust = within(index, operand->address, operand->size));) {
    if (can_stay(op, operand, trust)) {
      index++;
      continue;
    }
    if (trust->saving == SAVING_DEFERRED) operand->allocation->sparse_writes = MEASURED_WRITES - 1;
    retire(op, index);
  }
}

static void owe(Trust *trust, Saving saving) {
  if (!trust->saving) __atomic_add_fetch(&channel->unverified, 1, __ATOMIC_RELAXED);
  trust->saving = saving;
}

// All of the tensor is deferred, since its users may point anywhere into it.
static void count_sparse_write(Op *op, const Operand *operand) {
  Allocation *allocation = operand->allocation;
  u64 address = allocation->facts.address, size = allocation->facts.size;
  if (allocation->sparse_lane != op->lane) allocation->sparse_writes = 0;
  allocation->sparse_lane = op->lane;
  const Trust *first = first_in(address, size);
  if ((first && first->saving == SAVING_DEFERRED) || allocation->sparse_writes++ < MEASURED_WRITES) return;
  trust_call_in(op, address, size);
  FloatFormat format = operand->floats.format;
  Floats floats = format ? (Floats){format, size & -(u64)float_bytes(format), USE_NONE} : (Floats){0};
  Trust *trust = enter(op, operand, address, size, floats);
  trust->part.since--;
  owe(trust, SAVING_DEFERRED);
  allocation->sketched = 0;
}

static void spare(Op *op, Operand *operand) {
  if (op->kind == OP_LAUNCH && operand->floats.use == USE_SCRATCH && may_be_spared(op, operand)) {
    operand->saving = SAVING_OMITTED;
    operand->wanted[BEFORE] = operand->wanted[AFTER] = false;
    return;
  }
  Trust *trust = first_in(operand->address, operand->size);
  if (!(operand->saving = saving_for(op, operand, trust))) return;
  owe(trust, operand->saving);
  trust->uses += trust->last_use != op->number;
  trust->last_use = op->number;
  trust->users++;
  operand->trust = trust;
  operand->wanted[BEFORE] = operand->saving == SAVING_TRUSTED && !is_as_written(operand, trust);
  operand->wanted[AFTER] = false;
  if (operand->saving == SAVING_DEFERRED) op->gaps |= GAP_DEFERRED;
}

// Only a digest that lands tells that an op has ended. One that has no other gets one of a few bytes.
static void mark_end(Op *op) {
  const Operand *spared = NULL;
  FOR_EACH (Operand, operand, op->operands) {
    if (operand->wanted[AFTER] && workspace_can_read(op, operand)) return;
    if (operand->saving) spared = operand;
  }
  if (spared) *APPEND(op->sweeps, Sweep) = (Sweep){.address = spared->address, .size = 16, .moment = AFTER};
}

static void note_lane(const Op *op, Allocation *allocation) {
  if (allocation->lane != op->lane) allocation->last_op_elsewhere = allocation->last_op;
  allocation->lane = op->lane;
  allocation->last_op = op->number;
}

// Its digest may then miss a write, which a sweep would take for a stray one.
static bool is_busy_elsewhere(const Op *op, const Allocation *allocation) {
  return allocation->lane != op->lane || allocation->last_op_elsewhere > last_ended;
}

void trust_plan(Op *op) {
  if (channel->thorough) return;
  FOR_EACH (Operand, operand, op->operands) {
    if (!operand->block) continue;
    if (operand->role != ROLE_SOURCE) note_lane(op, operand->allocation);
    retire_what_it_disturbs(op, operand);
  }
  if (LOAD(closed)) return;
  FOR_EACH (Operand, operand, op->operands)
    if (writes_sparsely(op, operand)) count_sparse_write(op, operand);
  FOR_EACH (Operand, operand, op->operands)
    if (operand->size >= SPARED_BYTES && operand->block) spare(op, operand);
  mark_end(op);
}

void trust_remember(Op *op) {
  if (channel->thorough) return;
  FOR_EACH (Operand, operand, op->operands) {
    if (!operand->slot[AFTER] || !may_be_spared(op, operand) || is_busy_elsewhere(op, operand->allocation) ||
        first_in(operand->address, operand->size))
      continue;
    operand->trust = enter(op, operand, operand->address, operand->size, floats_of(operand));
    operand->trust->users++;
  }
}

static void judge(const Op *op, const Sweep *sweep) {
  const Trust *trust = sweep->trust;
  bool deferred = trust->saving == SAVING_DEFERRED;
  if (!sweep->known || !(deferred || trust->known)) return;
  __atomic_sub_fetch(&channel->unverified, 1, __ATOMIC_RELAXED);
  if (!deferred && same_digest(trust->digest, sweep->found)) return;
  betrayed |= !deferred;
  SweptPart part = trust->part;
  part.until = op->number - 1;
  sweeps_send(&part, deferred ? NULL : &trust->digest, &sweep->found);
}

static void note_conduct(const Op *op, const Operand *operand) {
  if (!is_declared_input(op, operand) || !operand->known[BEFORE] || !operand->known[AFTER]) return;
  u64 route = route_of(op, operand), known = map_get(&conduct, route);
  u64 seen = same_digest(operand->digest[BEFORE], operand->digest[AFTER]) ? ONLY_READ : WROTE;
  if (seen <= known) return;
  if (conduct.used > MAX_ROUTES) map_clear(&conduct, NULL);
  map_put(&conduct, route, seen);
}

// Ops end in order, so the digest has come by now, unless it was lost.
static void carry(Op *op, Operand *operand) {
  if (!operand->wanted[BEFORE]) {
    operand->known[BEFORE] = operand->trust->known;
    operand->digest[BEFORE] = operand->trust->digest;
  }
  if (!(operand->known[AFTER] = operand->known[BEFORE])) op->gaps |= GAP_UNREADABLE;
  operand->digest[AFTER] = operand->digest[BEFORE];
}

void trust_conclude(Op *op) {
  bool current = op->generation == session_generation;
  if (current && op->observation == QUEUED) last_ended = most(last_ended, op->number);
  FOR_EACH (Sweep, sweep, op->sweeps) {
    if (!sweep->trust) continue;
    if (current) judge(op, sweep);
    release(sweep->trust);
    allocation_release(&sweep->block->base);
  }
  FOR_EACH (Operand, operand, op->operands) {
    Trust *trust = operand->trust;
    if (operand->saving == SAVING_TRUSTED && !op->status) {
      carry(op, operand);
    } else if (!operand->saving && current && op->observation == QUEUED) {
      note_conduct(op, operand);
      if (trust) trust->known = operand->known[AFTER], trust->digest = operand->digest[AFTER];
    }
    release(trust);
  }
}

void trust_give_up(const Op *op) {
  if (op->gaps & (GAP_UNDECODED | GAP_WHOLE_GRAPH)) trust_drop(NULL, 0, UINT64_MAX);
  FOR_EACH (Operand, operand, op->operands)
    if (operand->role == ROLE_REACHED || operand->role == ROLE_DESTINATION)
      trust_drop(NULL, operand->address, operand->size);
}

Workspace *trust_owed_by(u64 address, u64 size) {
  const Trust *trust;
  for (size_t index = first_reaching(address); (trust = within(index, address, size)); index++)
    if (trust->saving) return trust->workspace;
  return NULL;
}

bool trust_is_quiet(u64 address, u64 size) {
  const Trust *trust;
  for (size_t index = first_reaching(address); (trust = within(index, address, size)); index++)
    if (trust->saving && trust->users > 1) return false;
  return true;
}

void trust_call_in(Op *op, u64 address, u64 size) {
  const Trust *trust;
  for (size_t index = first_reaching(address); (trust = within(index, address, size));)
    if (trust->workspace == op->workspace)
      retire(op, index);
    else
      index++;
}

void trust_drop(const Workspace *workspace, u64 address, u64 size) {
  const Trust *trust;
  for (size_t index = first_reaching(address); (trust = within(index, address, size));)
    if (!workspace || trust->workspace == workspace)
      take_out(index);
    else
      index++;
}

void trust_close(void) { STORE(closed, true); }

void trust_reset(void) {
  trust_drop(NULL, 0, UINT64_MAX);
  map_clear(&conduct, NULL);
  betrayed = false;
  last_ended = 0;
}
