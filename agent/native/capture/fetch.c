#include "capture/fetch.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/system.h"
#include "capture/contents.h"
#include "capture/waiting.h"
#include "capture/workspace.h"
#include "memory/pointers.h"
#include "memory/seams.h"
#include "runtime/guard.h"

typedef struct {
  const Operand *operand;
  u64 address;
  size_t size, staged_at;
  Digest *digest;
  bool claimed;
} Piece;

// Arbitrary bytes that are put at the end of a batch beforehand. Once they change, its last copy is landing.
static const char UNLANDED[8] = "\x5b\xe7\x91\x3d\xc9\x6f\xb3\xf5";
enum { COPY_ALIGNMENT = 256 };       // A copy is fastest if both of its ends are aligned alike.
enum { WATCHED_BYTES = 256 << 10 };  // Past this, the copy takes longer than a slow poll.

// Where polling a stream is slow, we synchronise with it instead. That has no deadline, so it is safe only in
// our own stream, and only once the copy is seen to be landing. Returns that stream, or 0 to poll the op's.
static u64 stream_to_block_on(const Fetch *fetch) {
  Op *op = fetch->op;
  const Platform *platform = op->runtime->platform;
  if (!platform->polls_copies_slowly || !platform->polls_copies_slowly(op->runtime)) return 0;
  global_lock();
  bool suits = fetch->used <= WATCHED_BYTES && op->stream_is_idle && !waiting_anything_stuck();
  global_unlock();
  return suits ? workspace_stream(op) : 0;
}

static bool lands_soon(const char *mark, size_t size) {
  for (Pacer pacer = {0}; pace(&pacer) < MILLISECOND / 2;)
    for (size_t i = 0; i < size; i++)
      if (LOAD(mark[i]) != UNLANDED[i]) return true;
  return false;
}

bool fetch_queue_copy(Op *op, const Block *block, u64 address, char *staged, u64 size, u64 stream,
                      Direction direction) {
  if (LOAD(block->off_limits)) return false;
  for (u64 done = 0, part; done < size; done += part) {
    part = size - done;
    if (block->base.facts.kind == MEMORY_VIRTUAL) {
      global_lock();
      part = least(part, seam_after(address + done) - (address + done));
      global_unlock();
    }
    if (stream == op->stream) op->stream_is_idle = false;
    u64 ends[] = {[TO_HOST] = (u64)staged + done, [TO_DEVICE] = address + done};
    if (op->runtime->platform->copy(op->runtime, ends[direction], ends[!direction], part, stream))
      return false;
  }
  return true;
}

// Adjacent chunks of one operand go in one copy.
static bool copy_pieces(Fetch *fetch, u64 stream) {
  const Piece *pieces = ITEMS(fetch->pieces, Piece);
  for (size_t first = 0, next, count = COUNT(fetch->pieces, Piece); first < count; first = next) {
    u64 size = pieces[first].size;
    for (next = first + 1; next < count && pieces[next].operand == pieces[first].operand &&
                           pieces[next].address == pieces[first].address + size;
         next++)
      size += pieces[next].size;
    const Piece *piece = &pieces[first];
    if (!fetch_queue_copy(fetch->op, piece->operand->block, piece->address, fetch->staging + piece->staged_at,
                          size, stream, TO_HOST))
      return false;
  }
  return true;
}

static bool stage_pieces(Fetch *fetch) {
  Op *op = fetch->op;
  u64 own_stream = stream_to_block_on(fetch);
  bool copied, ended;
  if (own_stream) {
    size_t size = least(sizeof UNLANDED, ITEMS(fetch->pieces, Piece)[COUNT(fetch->pieces, Piece) - 1].size);
    const char *mark = memcpy(fetch->staging + fetch->used - size, UNLANDED, size);
    copied = copy_pieces(fetch, own_stream);
    ended = (copied && lands_soon(mark, size) && RUN(op->runtime, STREAM_SYNCHRONIZE, own_stream) == 0) ||
            waiting_on_behalf_of(op, own_stream);
  } else {
    copied = copy_pieces(fetch, op->stream);
    ended = waiting_until_idle(op);
  }
  if (!ended) workspace_abandon_staging(op);
  return copied && ended;
}

static void add_to_sketch(const Fetch *fetch, const Operand *operand, u64 offset, const char *bytes,
                          size_t size) {
  Floats floats = floats_of(operand);
  u64 width = float_bytes(floats.format);
  if (fetch->sketch && offset < floats.size)
    hiptrace_sketch_add(fetch->sketch, floats.format, bytes, offset / width,
                        least(size, floats.size - offset) / width);
}

static void flush(Fetch *fetch) {
  Op *op = fetch->op;
  const Piece *pieces = ITEMS(fetch->pieces, Piece);
  size_t count = COUNT(fetch->pieces, Piece);
  bool copied = !op->lost_chunks && (fetch->staging = workspace_staging(op)) && stage_pieces(fetch);
  global_lock();
  if (!copied) contents_lose(op);
  for (const Piece *piece = pieces; copied && piece < pieces + count; piece++)
    *piece->digest = contents_take(op, piece->operand, piece->address, fetch->staging + piece->staged_at,
                                   piece->size, piece->claimed ? piece->digest : NULL);
  global_unlock();
  for (const Piece *piece = pieces; copied && piece < pieces + count; piece++)
    add_to_sketch(fetch, piece->operand, piece->address - piece->operand->address,
                  fetch->staging + piece->staged_at, piece->size);
  fetch->pieces.size = fetch->used = 0;
}

void fetch_chunk(Fetch *fetch, const Operand *operand, u64 address, size_t size, Digest *digest,
                 bool claimed) {
  if (fetch->used + size + COPY_ALIGNMENT > STAGING_BYTES) flush(fetch);
  size_t count = COUNT(fetch->pieces, Piece);
  const Piece *last = count ? &ITEMS(fetch->pieces, Piece)[count - 1] : NULL;
  bool continues = last && last->operand == operand && last->address + last->size == address;
  if (!continues) fetch->used += (address - fetch->used) % COPY_ALIGNMENT;
  *APPEND(fetch->pieces, Piece) = (Piece){operand, address, size, fetch->used, digest, claimed};
  fetch->used += size;
}

void fetch_finish(Fetch *fetch) {
  if (fetch->pieces.size) flush(fetch);
  buffer_free(&fetch->pieces);
}

// Reads ordinary host memory as if its rows had no padding between them.
static bool gather_rows(char *into, const Operand *operand, u64 offset, size_t size) {
  const Shape *shape = &operand->shape;
  bool dense = (shape->height == 1 || shape->pitch == shape->width) &&
               (shape->depth == 1 || shape->slice == shape->width * shape->height);
  if (dense) return read_safely(into, operand->address + offset, size);
  for (size_t done = 0, part; done < size; done += part) {
    u64 row = (offset + done) / shape->width, column = (offset + done) % shape->width;
    part = least(size - done, shape->width - column);
    u64 place = row / shape->height * shape->slice + row % shape->height * shape->pitch + column;
    if (!read_safely(into + done, operand->address + place, part)) return false;
  }
  return true;
}

bool fetch_from_host(const Fetch *fetch, const Operand *operand, u64 offset, size_t size, Digest *digest) {
  // A copy, because the program's other threads may write while the bytes are digested and sent.
  static char bytes[CHUNK_BYTES];
  const Block *block = operand->block;
  Op *op = fetch->op;
  global_lock();
  bool read = block ? !block->off_limits : gather_rows(bytes, operand, offset, size);
  // Registered memory is the program's own, which may have protected it.
  if (read && block && block->base.facts.kind == MEMORY_REGISTERED)
    read = read_safely(bytes, (u64)host_address_of(operand) + offset, size);
  else if (read && block)
    memcpy(bytes, host_address_of(operand) + offset, size);
  if (read) *digest = contents_take(op, operand, operand->address + offset, bytes, size, NULL);
  if (read) add_to_sketch(fetch, operand, offset, bytes, size);
  // With queued digests, its upload is the only chance to see a pointer table.
  const Operand *dst = ITEMS(op->operands, Operand);
  if (read && (op->observation == QUEUED || op->waits_for_pool) && operand->role == ROLE_SOURCE &&
      dst->block && dst->size == operand->size)
    pointers_note(op->runtime, dst->block, dst->address + offset, bytes, size);
  global_unlock();
  return read;
}
