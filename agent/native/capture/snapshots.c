#include "capture/snapshots.h"

#include "base/heap.h"
#include "base/lock.h"
#include "capture/bounds.h"
#include "capture/contents.h"
#include "capture/fetch.h"
#include "capture/measuring.h"
#include "capture/sightings.h"
#include "capture/sketches.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "memory/pointers.h"
#include "wire/channel.h"

// Below this, copying a region out costs less than a round trip to the digest kernel.
enum { DEVICE_DIGEST_BYTES = 512 << 10 };

// One operand at one moment.
typedef struct Region {
  Operand *operand;
  Moment moment;
  Digest *chunks;  // The digest of each.
  size_t count;
  // A region with the same end that is at least as long. Chunks are counted from the end, so the leader's
  // serve for all of this one's but the first.
  const struct Region *leader;
  bool on_device, failed;
} Region;

static u64 end_of_region(const Region *region) { return region->operand->address + region->operand->size; }

static int by_end_then_start(const void *left, const void *right) {
  const Region *a = left, *b = right;
  if (end_of_region(a) != end_of_region(b)) return end_of_region(a) < end_of_region(b) ? -1 : 1;
  return (a->operand->address > b->operand->address) - (a->operand->address < b->operand->address);
}

static void find_leaders(Buffer *regions) {
  qsort(regions->bytes, COUNT(*regions, Region), sizeof(Region), by_end_then_start);
  const Region *leader = NULL;
  FOR_EACH (Region, region, *regions) {
    const Operand *operand = region->operand;
    if (!leader || end_of_region(leader) != end_of_region(region) || !operand->block ||
        leader->operand->block != operand->block)
      leader = region;
    else if ((operand->address - leader->operand->address) % 16 == 0)  // Else `chunk_start` cuts elsewhere.
      region->leader = leader;
  }
}

// How many of its chunks, from the first, must be read for this region itself.
static size_t own_chunks(const Region *region) {
  return !region->leader ? region->count : region->operand->size != region->leader->operand->size;
}

static bool suits_device(Op *op, const Operand *operand) {
  return op->observation == WAITED && operand->size >= DEVICE_DIGEST_BYTES &&
         workspace_can_read(op, operand) && !operand->block->base.facts.host_address &&
         workspace_can_digest(op);
}

// Gets each chunk's digest from the device, so that only unseen chunks need cross the bus.
static void digest_on_device(Op *op, Buffer *regions) {
  Buffer stretches = {0};
  FOR_EACH (Region, region, *regions) {
    const Operand *operand = region->operand;
    region->on_device = bounds_known_chunks(operand, region->moment, region->chunks);
    if (region->on_device || region->leader || !suits_device(op, operand)) continue;
    region->on_device = true;
    *APPEND(stretches, Stretch) =
        (Stretch){operand->block, device_address_of(operand), operand->size, region->chunks};
  }
  if (!measure_on_device(op, &stretches))
    FOR_EACH (Region, region, *regions) region->failed |= region->on_device;
  buffer_free(&stretches);
}

// Whether a chunk that the device has digested must come to the host all the same.
static bool is_wanted(Op *op, const Operand *operand, Digest digest, u64 address, size_t size) {
  global_lock();
  size_t pointers;  // If the chunk held pointers, only its bytes can tell whether it still does.
  pointers_within(operand->block, address, size, &pointers);
  bool wanted = contents_wanted(op, digest) || pointers;
  global_unlock();
  return wanted;
}

static void read_region(Fetch *fetch, Region *region) {
  const Operand *operand = region->operand;
  bool on_host = !operand->block || operand->block->base.facts.host_address;
  for (size_t i = 0; i < own_chunks(region) && !region->failed && !fetch->op->lost_chunks; i++) {
    u64 start = chunk_start(operand->size, i), size = chunk_start(operand->size, i + 1) - start;
    if (on_host)
      region->failed = !fetch_from_host(fetch, operand, start, size, &region->chunks[i]);
    else if (!region->on_device ||
             is_wanted(fetch->op, operand, region->chunks[i], operand->address + start, size))
      fetch_chunk(fetch, operand, operand->address + start, size, &region->chunks[i], region->on_device);
  }
}

static void conclude(Op *op, Region *region) {
  const Region *leader = region->leader;
  if (region->failed || op->lost_chunks || (leader && leader->failed)) {
    if (!(op->gaps & GAP_NOT_WAITED)) op->gaps |= GAP_UNREADABLE;
    return;
  }
  size_t own = own_chunks(region), shared = region->count - own;
  if (leader) memcpy(region->chunks + own, leader->chunks + leader->count - shared, shared * sizeof(Digest));
  region->operand->digest[region->moment] = contents_join(op, region->chunks, region->count);
  region->operand->known[region->moment] = true;
}

static void add_region(Buffer *regions, Operand *operand, Moment moment) {
  size_t count = chunk_count(operand->size);
  *APPEND(*regions, Region) = (Region){.operand = operand,
                                       .moment = moment,
                                       .chunks = allocate_zeroed(count * sizeof(Digest)),
                                       .count = count};
}

static void capture(Op *op, Buffer *regions) {
  find_leaders(regions);
  digest_on_device(op, regions);
  Fetch fetch = {.op = op};
  FOR_EACH (Region, region, *regions) read_region(&fetch, region);
  fetch_finish(&fetch);
  global_lock();
  FOR_EACH (Region, region, *regions) conclude(op, region);
  FOR_EACH (Region, region, *regions) {
    const Operand *operand = region->operand;
    Digest digest = operand->digest[region->moment];
    if (!operand->known[region->moment] || !sketch_is_missing(op, operand, digest)) continue;
    global_unlock();
    (suits_device(op, operand) ? sketch_on_device : sketch_on_host)(op, operand, digest);
    global_lock();
  }
  global_unlock();
}

static void free_regions(Buffer *regions) {
  FOR_EACH (Region, region, *regions) {
    Operand *operand = region->operand;
    if (channel->steered && region->count > 1 && operand->known[region->moment]) {
      op_drop_chunks(operand);
      operand->chunks = region->chunks;
    } else {
      free(region->chunks);
    }
  }
  buffer_free(regions);
}

bool snapshot_operands(Op *op, Moment moment) {
  if ((op->gaps & GAP_NOT_WAITED) || op->lost_chunks) return false;
  if (!bounds_find(op, moment)) return false;
  Buffer regions = {0};
  global_lock();
  FOR_EACH (Operand, operand, op->operands) {
    Operand *shadow = bounds_shadow_to_read(operand);
    if (shadow) add_region(&regions, shadow, BEFORE);
    Moment own = operand->read_by_host ? last_moment_of(operand) : moment;
    if (!operand->wanted[own] || operand->known[own] || (operand->read_by_host && moment == BEFORE)) continue;
    if (moment == BEFORE && sightings_recall(op, operand, &operand->digest[moment]) &&
        !sketch_is_missing(op, operand, operand->digest[moment]))
      operand->known[moment] = true;
    else
      add_region(&regions, operand, own);
  }
  global_unlock();
  // Our copies are queued only once the stream is idle. Behind a kernel that waits, they would hold
  // up a copy engine that the program may need to release it.
  bool idle = (moment == BEFORE && !regions.size) || waiting_until_idle(op);
  if (idle && regions.size) capture(op, &regions);
  free_regions(&regions);
  if (moment == AFTER) bounds_conclude(op);
  return idle;
}

void snapshot_host_operands(Op *op) {
  Buffer regions = {0};
  FOR_EACH (Operand, operand, op->operands) {
    Moment moment = last_moment_of(operand);
    if (operand->read_by_host && !operand->written_late && operand->wanted[moment])
      add_region(&regions, operand, moment);
  }
  if (regions.size) capture(op, &regions);
  free_regions(&regions);
}
