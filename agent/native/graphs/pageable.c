#include "graphs/pageable.h"

#include "base/heap.h"
#include "base/lock.h"
#include "capture/waiting.h"
#include "memory/blocks.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "wire/channel.h"

typedef struct {
  char *to;
  const char *from;
  Shape shape;
} HostCopy;

static void copy_rows(u64 stream, int status, void *argument) {
  (void)stream;
  HostCopy *copy = argument;
  const Shape *shape = &copy->shape;
  for (u64 row = 0; status == 0 && row < shape->height * shape->depth; row++) {
    u64 offset = row / shape->height * shape->slice + row % shape->height * shape->pitch;
    memcpy(copy->to + offset, copy->from + offset, shape->width);
  }
  free(copy);
}

// Has the stream itself, when it gets there, move the source into pinned memory. A graph's launches run in
// order, so one buffer serves them all. It is never freed, since that would wait for the whole device.
static bool read_in_stream(const Call *call, Node *node, Transfer *transfer) {
  const Shape *shape = &transfer->src_shape;
  u64 size = (shape->depth - 1) * shape->slice + (shape->height - 1) * shape->pitch + shape->width;
  if (node->pinned_size < size) {
    char *pinned = runtime_allocate_pinned(call->runtime, size);
    if (!pinned) return false;
    node->pinned_source = pinned;
    node->pinned_size = size;
    global_lock();
    blocks_exclude_own(pinned, size);
    global_unlock();
  }
  HostCopy *copy =
      duplicate(&(HostCopy){node->pinned_source, (const char *)transfer->src, *shape}, sizeof *copy);
  if (RUN(call->runtime, STREAM_CALLBACK, call->field.stream, (u64)copy_rows, (u64)copy, 0)) {
    free(copy);
    return false;
  }
  transfer->src = (u64)node->pinned_source;
  return true;
}

void pageable_prepare_source(Call *call, Node *node, Transfer *transfer) {
  global_lock();
  bool pageable = !block_at(call->runtime, transfer->src);
  global_unlock();
  if (!pageable) return;
  STORE(channel->waited, 1);
  if (waiting_for_stream(call->runtime, call->field.stream, channel->wait_ns) != STATUS_NOT_READY) return;
  if (read_in_stream(call, node, transfer))
    call->gaps |= GAP_NOT_WAITED;
  else  // The only way left to copy the right bytes.
    waiting_for_stream(call->runtime, call->field.stream, UINT64_MAX);
}
