#include "graphs/jobs.h"

#include "base/heap.h"
#include "base/lock.h"
#include "base/map.h"
#include "capture/workspace.h"
#include "memory/blocks.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "wire/channel.h"

enum { LEAST_PLACES = 64 };

// What the graphs of one workspace share. Like that, it is never freed.
typedef struct {
  JobPart *parts;
  u64 head, tail;   // The parts between these may not have been fetched.
  bool stalled;     // A wait has run out. Nobody waits again until a part has been fetched.
  Buffer released;  // Of Jobs *.
} Ring;

struct Jobs {
  Workspace *workspace;
  Ring *ring;
  u64 event;      // Marks the end of the last launch.
  Buffer places;  // Of u64: one for each job's first part, and then those for further parts.
  Buffer lists;   // For each job, a Buffer of JobRegion.
  unsigned count;
};

static Map rings;  // By workspace.

static Ring *ring_of(Workspace *workspace) {
  Ring *ring = (Ring *)map_get(&rings, (u64)workspace);
  if (ring) return ring;
  JobPart *parts = runtime_allocate_pinned(workspace->runtime, RING_PARTS * sizeof *parts);
  if (!parts) return NULL;
  blocks_exclude_own(parts, RING_PARTS * sizeof *parts);
  ring = duplicate(&(Ring){.parts = parts}, sizeof *ring);
  map_put(&rings, (u64)workspace, (u64)ring);
  return ring;
}

// Freeing their memory would wait for the whole device, so released jobs serve a later graph.
static Jobs *take_released(Ring *ring) {
  for (size_t i = 0; i < COUNT(ring->released, Jobs *); i++) {
    Jobs *jobs = ITEMS(ring->released, Jobs *)[i];
    if (ASK(jobs->workspace->runtime, EVENT_QUERY, jobs->event)) continue;
    buffer_splice(&ring->released, i * sizeof(Jobs *), sizeof(Jobs *), NULL, 0);
    return jobs;
  }
  return NULL;
}

Jobs *jobs_create(Workspace *workspace) {
  global_lock();
  Jobs fresh = {workspace, ring_of(workspace), .count = 0},
       *jobs = fresh.ring ? take_released(fresh.ring) : NULL;
  global_unlock();
  if (jobs || !fresh.ring || ASK(workspace->runtime, EVENT_CREATE, AT(fresh.event), EVENT_WITHOUT_TIMING))
    return jobs;
  return duplicate(&fresh, sizeof fresh);
}

void jobs_release(Jobs *jobs) { *APPEND(jobs->ring->released, Jobs *) = jobs; }

static bool stock_places(Jobs *jobs, size_t count) {
  size_t present = COUNT(jobs->places, u64);
  if (present >= count) return true;
  size_t size = most(count - present, most(present, LEAST_PLACES)) * sizeof(JobPart);
  char *memory = NULL;
  if (ASK(jobs->workspace->runtime, ALLOCATE, AT(memory), size)) return false;
  global_lock();
  blocks_exclude_own(memory, size);
  global_unlock();
  for (size_t at = 0; at < size; at += sizeof(JobPart)) *APPEND(jobs->places, char *) = memory + at;
  return true;
}

bool jobs_describe(Jobs *jobs, unsigned number, StoredJob *argument) {
  if (number >= MAX_JOBS || !stock_places(jobs, number + 1)) return false;
  *argument = (StoredJob){workspace_job_head(jobs->workspace), ITEMS(jobs->places, u64)[number],
                          jobs->workspace->resident_blocks};
  return true;
}

static bool has_room(Ring *ring, size_t count) {
  while (ring->head + count > ring->tail + RING_PARTS) {
    if (LOAD(ring->parts[ring->tail % RING_PARTS].place)) return false;
    ring->tail++;
    ring->stalled = false;
  }
  return true;
}

// Lets go of the lock meanwhile.
static bool wait_for_room(Ring *ring, size_t count) {
  if (count > RING_PARTS) return false;
  for (Pacer pacer = {0}; !has_room(ring, count);) {
    if (ring->stalled) return false;
    ring->stalled = pace_unlocked(&pacer) > channel->wait_ns;
  }
  return true;
}

bool jobs_begin(Jobs *jobs, unsigned count) {
  while (COUNT(jobs->lists, Buffer) < count) APPEND(jobs->lists, Buffer);
  FOR_EACH (Buffer, list, jobs->lists) list->size = 0;
  jobs->count = count;
  global_lock();
  bool ready = wait_for_room(jobs->ring, count);
  global_unlock();
  return ready;
}

Buffer *jobs_regions(Jobs *jobs, unsigned number) { return &ITEMS(jobs->lists, Buffer)[number]; }

static size_t parts_of(const Buffer *list) {
  return (most(COUNT(*list, JobRegion), 1) - 1) / PART_REGIONS + 1;
}

// `spare` is the next of the places for further parts.
static void write_job(const Jobs *jobs, const Buffer *list, u64 place, const u64 **spare) {
  Ring *ring = jobs->ring;
  u64 bytes = 0;
  FOR_EACH (JobRegion, region, *list) bytes += region->size;
  unsigned span = span_for(bytes, COUNT(*list, JobRegion), jobs->workspace->resident_blocks);
  unsigned job_blocks = 0, blocks = 0;
  FOR_EACH (JobRegion, region, *list) job_blocks += block_count(region->size, span);
  for (size_t done = 0, count = COUNT(*list, JobRegion); place;) {
    JobPart *part = &ring->parts[ring->head++ % RING_PARTS];
    part->place = place;
    part->region_count = least(count - done, PART_REGIONS);
    for (unsigned i = 0; i < part->region_count; i++) {
      part->regions[i] = ITEMS(*list, JobRegion)[done++];
      part->regions[i].first_block = blocks;
      blocks += block_count(part->regions[i].size, span);
    }
    part->span = span;
    part->stop_block = blocks;
    part->job_blocks = job_blocks;
    part->next = place = done < count ? *(*spare)++ : 0;
  }
}

bool jobs_send(Jobs *jobs, u64 stream) {
  Ring *ring = jobs->ring;
  size_t count = 0;
  for (unsigned job = 0; job < jobs->count; job++) count += parts_of(jobs_regions(jobs, job));
  if (!stock_places(jobs, count)) return false;
  const u64 *places = ITEMS(jobs->places, u64), *spare = places + jobs->count;
  global_lock();
  bool fits = wait_for_room(ring, count);
  PartFetch fetch = {ring->parts, ring->head};
  for (unsigned job = 0; fits && job < jobs->count; job++)
    write_job(jobs, jobs_regions(jobs, job), places[job], &spare);
  global_unlock();
  if (!fits) return false;
  void *params[] = {&fetch};
  if (!ASK(jobs->workspace->runtime, LAUNCH_FUNCTION, jobs->workspace->kernels[FETCH_PARTS], count, 1, 1,
           PART_WORDS, 1, 1, 0, stream, (u64)params, 0))
    return true;
  for (size_t i = 0; i < count; i++) STORE(ring->parts[(fetch.first + i) % RING_PARTS].place, 0);
  return false;
}

void jobs_end(Jobs *jobs, u64 stream) { RUN(jobs->workspace->runtime, EVENT_RECORD, jobs->event, stream); }
