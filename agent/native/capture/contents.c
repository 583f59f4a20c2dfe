#include "capture/contents.h"

#include "base/heap.h"
#include "base/map.h"
#include "memory/pointers.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/rows.h"
#include "wire/session.h"

// The digests that were sent, in a set-associative cache of at most 32 MiB. It forgets old ones, and the
// collector drops what is then sent twice.
enum { WAYS = 4, FIRST_BUCKETS = 1024, MAX_BUCKETS = 1 << 19, MAX_POINTER_CHUNKS = 1 << 18 };
static Digest (*sent)[WAYS];
static Map holds_pointers;  // The digests of the chunks that do.
static size_t buckets = FIRST_BUCKETS, filled;

static bool was_sent(Digest digest) {
  for (int way = 0; sent && way < WAYS; way++)
    if (same_digest(sent[digest.high % buckets][way], digest)) return true;
  return false;
}

// Returns whether it was there.
static bool find_or_add(Digest digest) {
  // It starts small, as touching all of its pages would slow a short run.
  if (sent && filled > buckets * WAYS / 2 && buckets < MAX_BUCKETS) {
    Digest(*old)[WAYS] = sent;
    size_t old_buckets = buckets;
    sent = allocate_zeroed((buckets *= 2) * sizeof *sent);
    filled = 0;
    for (size_t i = 0; i < old_buckets * WAYS; i++)
      if (old[i / WAYS][i % WAYS].low) find_or_add(old[i / WAYS][i % WAYS]);
    free(old);
  }
  if (!sent) sent = allocate_zeroed(buckets * sizeof *sent);
  if (was_sent(digest)) return true;
  Digest *bucket = sent[digest.high % buckets];
  memmove(bucket + 1, bucket, (WAYS - 1) * sizeof *bucket);
  bucket[0] = digest;
  filled++;
  return false;
}

static void send_chunk(Digest digest, const void *bytes, size_t size) {
  PACK_ROW(CHUNKS, pack_blob(&outbox, &digest, sizeof digest), pack_blob_head(&outbox, size));
  rows_send(bytes, size);
}

static void send_chunk_list(Digest digest, const Digest *chunks, size_t count) {
  PACK_ROW(CHUNK_LISTS, pack_blob(&outbox, &digest, sizeof digest),
           pack_blob_head(&outbox, count * sizeof *chunks));
  rows_send(chunks, count * sizeof *chunks);
}

static bool keeps_values(Op *op, size_t size) {
  if (op->generation != session_generation) return false;
  if (channel->capture == CAPTURE_VALUES) channel_reserve_values(size, session_op_count);
  if (op->number <= channel->size_limited) op->gaps |= GAP_SIZE_LIMIT;  // Later ops get it as they are sent.
  return channel->capture == CAPTURE_VALUES;
}

bool contents_wanted(Op *op, Digest digest) {
  // Wherever such a chunk turns up, its pointers must be noted again.
  if (map_get(&holds_pointers, digest.high)) return true;
  return keeps_values(op, 0) && !find_or_add(digest);
}

Digest contents_take(Op *op, const Operand *operand, u64 address, const char *bytes, size_t size,
                     const Digest *claimed) {
  Digest digest = hiptrace_digest_chunk(bytes, size);
  if (claimed && !same_digest(*claimed, digest)) contents_lose(op);  // It changed as we read it.
  if (keeps_values(op, size) && (!find_or_add(digest) || claimed)) send_chunk(digest, bytes, size);
  if (operand->block && pointers_note(op->runtime, operand->block, address, bytes, size))
    map_put(&holds_pointers, digest.high, 1);
  if (holds_pointers.used > MAX_POINTER_CHUNKS) contents_reset();
  return digest;
}

Digest contents_join(Op *op, const Digest *chunks, size_t count) {
  Digest digest = hiptrace_digest_join(chunks, count);
  if (count > 1 && keeps_values(op, count * sizeof *chunks) && !find_or_add(digest))
    send_chunk_list(digest, chunks, count);
  return digest;
}

static Digest sketch_key(Digest digest, Floats floats) {
  return (Digest){hash_step(digest.low, floats.size), hash_step(digest.high, floats.format)};
}

bool contents_has_chunk(Digest digest) { return was_sent(digest); }

bool contents_has_sketch(Digest digest, Floats floats) { return was_sent(sketch_key(digest, floats)); }

void contents_send_sketch(const Op *op, Digest digest, Floats floats, const Sketch *sketch) {
  static const char *const names[] = {NULL, FLOAT_NAMES};
  if (op->generation != session_generation || find_or_add(sketch_key(digest, floats))) return;
  char measures[sizeof *sketch];
  size_t size = hiptrace_sketch_pack(sketch, floats.format, floats.size, measures);
  PACK_ROW(SKETCHES, pack_blob(&outbox, &digest, sizeof digest), pack_text(&outbox, names[floats.format]),
           pack_int(&outbox, floats.size), pack_int(&outbox, sketch->nans),
           pack_int(&outbox, sketch->positive_infinities), pack_int(&outbox, sketch->negative_infinities),
           pack_blob(&outbox, measures, size));
  rows_send(NULL, 0);
}

void contents_lose(Op *op) {
  op->lost_chunks = true;
  if (!(op->gaps & GAP_NOT_WAITED)) op->gaps |= GAP_UNREADABLE;
  contents_reset();
}

void contents_reset(void) {
  map_clear(&holds_pointers, NULL);
  free(sent);
  sent = NULL;
  buckets = FIRST_BUCKETS;
  filled = 0;
}
