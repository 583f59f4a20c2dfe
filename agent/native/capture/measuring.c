#include "capture/measuring.h"

#include "capture/fetch.h"
#include "capture/waiting.h"
#include "capture/workspace.h"

typedef bool MeasureBatch(Op *op, const Buffer *parts);

// Cuts the stretches into batches of at most `limit` chunks.
static bool measure(Op *op, const Buffer *stretches, size_t limit, MeasureBatch *measure_batch) {
  Buffer parts = {0};
  size_t used = 0;
  bool done = true;
  FOR_EACH (Stretch, whole, *stretches)
    for (size_t first = 0, count; done && first < chunk_count(whole->size); first += count) {
      count = least(chunk_count(whole->size) - first, limit - used);
      u64 start = chunk_start(whole->size, first), stop = chunk_start(whole->size, first + count);
      *APPEND(parts, Stretch) =
          (Stretch){whole->block, whole->address + start, stop - start, whole->chunks + first};
      if ((used += count) < limit) continue;
      done = measure_batch(op, &parts);
      parts.size = used = 0;
    }
  done = done && (!used || measure_batch(op, &parts));
  buffer_free(&parts);
  return done;
}

static bool batch_on_device(Op *op, const Buffer *parts) {
  Buffer jobs = {0};
  size_t slot = QUEUED_SLOTS, count = COUNT(*parts, Stretch);
  FOR_EACH (Stretch, part, *parts) {
    *APPEND(jobs, JobRegion) = (JobRegion){.address = part->address, .size = part->size, .slot = slot};
    slot += chunk_count(part->size);
  }
  op->stream_is_idle = false;
  bool queued = workspace_digest(op, ITEMS(jobs, JobRegion), count, true) == count;
  bool landed = waiting_until_idle(op) && queued;
  for (size_t i = 0; i < count; i++) {
    const Stretch *part = &ITEMS(*parts, Stretch)[i];
    memcpy(part->chunks, op->workspace->results + ITEMS(jobs, JobRegion)[i].slot,
           chunk_count(part->size) * sizeof(Digest));
  }
  buffer_free(&jobs);
  return landed;
}

static bool batch_on_host(Op *op, const Buffer *parts) {
  char *staging = workspace_staging(op), *place = staging;
  if (!staging) return false;
  bool queued = true;
  FOR_EACH (Stretch, part, *parts) {
    queued =
        queued && fetch_queue_copy(op, part->block, part->address, place, part->size, op->stream, TO_HOST);
    place += chunk_count(part->size) * CHUNK_BYTES;
  }
  if (!waiting_until_idle(op)) {
    workspace_abandon_staging(op);
    return false;
  }
  FOR_EACH (Stretch, part, *parts) {
    for (size_t i = 0; queued && i < chunk_count(part->size); i++) {
      u64 start = chunk_start(part->size, i);
      part->chunks[i] = hiptrace_digest_chunk(staging + start, chunk_start(part->size, i + 1) - start);
    }
    staging += chunk_count(part->size) * CHUNK_BYTES;
  }
  return queued;
}

bool measure_on_device(Op *op, const Buffer *stretches) {
  return measure(op, stretches, CHUNK_SLOTS, batch_on_device);
}

bool measure_on_host(Op *op, const Buffer *stretches) {
  return measure(op, stretches, STAGING_BYTES / CHUNK_BYTES, batch_on_host);
}
