#include "capture/sketches.h"

#include "base/heap.h"
#include "base/lock.h"
#include "capture/contents.h"
#include "capture/fetch.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "wire/channel.h"

enum { WAITED_SLOT = 0 };  // No queued digest has it.

// The other side of a copy has the same bytes, and the device is much faster.
static bool comes_from_other_side(const Op *op, const Operand *operand) {
  FOR_EACH (Operand, other, op->operands) {
    if (other->sketched[last_moment_of(other)] && other->size == operand->size &&
        same_floats(floats_of(other), floats_of(operand)))
      return true;
  }
  return false;
}

bool sketch_is_missing(const Op *op, const Operand *operand, Digest digest) {
  if (channel->capture == CAPTURE_VALUES) return false;  // A reader makes its own.
  Floats floats = floats_of(operand);
  return floats.format && !contents_has_sketch(digest, floats) && !comes_from_other_side(op, operand);
}

static void send_if_unchanged(Op *op, const Operand *operand, Digest digest, Digest now,
                              const Sketch *sketch) {
  global_lock();
  if (same_digest(now, digest)) contents_send_sketch(op, digest, floats_of(operand), sketch);
  global_unlock();
}

void sketch_on_device(Op *op, const Operand *operand, Digest digest) {
  if (op->gaps & GAP_NOT_WAITED) return;
  Floats floats = floats_of(operand);
  JobRegion region = {device_address_of(operand), operand->size, floats.size, floats.format, 0, WAITED_SLOT};
  op->stream_is_idle = false;
  if (workspace_digest(op, &region, 1, false) && waiting_until_idle(op))
    send_if_unchanged(op, operand, digest, op->workspace->results[WAITED_SLOT],
                      &op->workspace->sketches[WAITED_SLOT]);
}

void sketch_on_host(Op *op, const Operand *operand, Digest digest) {
  PartialSketch partial = {0};
  Fetch fetch = {.op = op, .sketch = &partial};
  size_t count = chunk_count(operand->size);
  Digest *chunks = allocate_zeroed(count * sizeof *chunks);
  for (size_t i = 0; i < count && !op->lost_chunks; i++) {
    u64 start = chunk_start(operand->size, i), size = chunk_start(operand->size, i + 1) - start;
    if (!operand->block || operand->block->base.facts.host_address)
      fetch_from_host(&fetch, operand, start, size, &chunks[i]);
    else
      fetch_chunk(&fetch, operand, operand->address + start, size, &chunks[i], false);
  }
  fetch_finish(&fetch);
  hiptrace_sketch_finish(&partial);
  send_if_unchanged(op, operand, digest, hiptrace_digest_join(chunks, count), &partial.sketch);
  free(chunks);
}
