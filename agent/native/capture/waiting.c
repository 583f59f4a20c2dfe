#include "capture/waiting.h"

#include "base/clock.h"
#include "base/lock.h"
#include "base/map.h"
#include "capture/turn.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "wire/channel.h"

static const u64 SHORT_PATIENCE = 200 * MILLISECOND;

// A stream whose work has not been seen to end.
typedef struct {
  Runtime *runtime;
  u64 stream, context;
  u64 stamp;  // The blocks that its work reaches carry this.
  pthread_t thread;
} Busy;

static Buffer stuck;             // Of Busy. Their work was not waited for, or outlasted the deadline.
static Buffer unwatched;         // Of Busy. Their ops were outside the selection.
static u64 unwatched_round = 1;  // Rises when they have been waited for, which outdates the marks on blocks.
static u64 last_stamp;
static Map late_sites;

int waiting_for_stream(Runtime *runtime, u64 stream, u64 patience) {
  Pacer pacer = {0};
  int status;
  while ((status = RUN(runtime, STREAM_QUERY, stream)) == STATUS_NOT_READY && pace(&pacer) < patience)
    turn_note_step();
  return status;
}

// A site that was late once gets little time. Otherwise each pass of its loop would cost a deadline.
static u64 patience_for(const Op *op) {
  return map_get(&late_sites, op->site) ? least(SHORT_PATIENCE, channel->wait_ns) : channel->wait_ns;
}

bool waiting_on_behalf_of(Op *op, u64 stream) {
  STORE(*(op->waits_for_pool ? &channel->waited_for_pool : &channel->waited), 1);
  global_lock();
  u64 patience = patience_for(op);
  global_unlock();
  int status = waiting_for_stream(op->runtime, stream, patience);
  if (status == STATUS_NOT_READY) {
    op->gaps |= GAP_NOT_WAITED;
    global_lock();
    map_put(&late_sites, op->site, 1);
    global_unlock();
  } else if (status) {
    const char *name = op->runtime->platform->error_name(op->runtime, status);
    if (name && !(op->gaps & GAP_UNREADABLE)) buffer_print(&op->detail, ",\"fault\":\"%.80s\"", name);
    op->gaps |= GAP_UNREADABLE;
  }
  return status == 0;
}

bool waiting_until_idle(Op *op) {
  if (!op->stream_is_idle) op->stream_is_idle = waiting_on_behalf_of(op, op->stream);
  return op->stream_is_idle;
}

// The null and per-thread handles name another stream on another device or thread.
static bool names_same_stream(const Busy *entry, const Op *op, u64 stream) {
  return entry->runtime == op->runtime && entry->stream == stream &&
         (stream > STREAM_PER_THREAD || entry->context == op->context) &&
         (stream != STREAM_PER_THREAD || pthread_equal(entry->thread, pthread_self()));
}

// Querying a stream that is capturing would invalidate the capture.
static bool can_ask(const Busy *entry, const Op *op) {
  int capturing = 0;
  return names_same_stream(entry, op, entry->stream) &&
         ASK(op->runtime, IS_CAPTURING, entry->stream, AT(capturing)) == 0 && !capturing;
}

static bool has_finished(const Busy *entry, const Op *op) {
  return can_ask(entry, op) && RUN(op->runtime, STREAM_QUERY, entry->stream) != STATUS_NOT_READY;
}

// Whether the op shares memory or a stream with that work, or the null stream orders the two.
static bool holds_up(const Busy *entry, const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    if (operand->block && operand->block->stuck_stamp == entry->stamp) return true;
  if (names_same_stream(entry, op, op->stream)) return true;
  if (entry->runtime != op->runtime || entry->context != op->context) return false;
  return (op->stream <= STREAM_LEGACY && !stream_is_non_blocking(op->runtime, entry->stream)) ||
         (entry->stream <= STREAM_LEGACY && !stream_is_non_blocking(op->runtime, op->stream));
}

static void remove_entry(Buffer *entries, size_t index) {
  buffer_splice(entries, index * sizeof(Busy), sizeof(Busy), NULL, 0);
}

static Busy *entry_for(Buffer *entries, const Op *op) {
  FOR_EACH (Busy, entry, *entries)
    if (names_same_stream(entry, op, op->stream)) return entry;
  Busy *entry = APPEND(*entries, Busy);
  *entry = (Busy){op->runtime, op->stream, op->context, ++last_stamp, pthread_self()};
  return entry;
}

static bool reaches_unwatched(const Op *op) {
  FOR_EACH (Operand, operand, op->operands)
    if (operand->block && operand->block->unwatched_in == unwatched_round) return true;
  return false;
}

// Also drops the entries that need no more waiting. The op's own stream is waited for anyway.
static bool other_streams_run(const Op *op) {
  for (size_t i = COUNT(unwatched, Busy); i--;) {
    const Busy *entry = &ITEMS(unwatched, Busy)[i];
    if (names_same_stream(entry, op, op->stream) || !can_ask(entry, op) || has_finished(entry, op))
      remove_entry(&unwatched, i);
  }
  return unwatched.size;
}

// What unwatched streams write between the op's snapshots would pass for the op's own work.
static void outwait_unwatched(Op *op) {
  for (Pacer pacer = {0}; other_streams_run(op);) {
    u64 patience = patience_for(op);
    turn_note_step();
    if (pace_unlocked(&pacer) <= patience) continue;
    op->gaps |= GAP_NOT_WAITED;
    map_put(&late_sites, op->site, 1);
    unwatched.size = 0;
  }
  unwatched_round++;
}

bool waiting_admits(Op *op) {
  global_lock();
  for (size_t i = COUNT(stuck, Busy); i--;) {
    if (has_finished(&ITEMS(stuck, Busy)[i], op))
      remove_entry(&stuck, i);
    else if (holds_up(&ITEMS(stuck, Busy)[i], op))
      op->gaps |= GAP_NOT_WAITED;
  }
  if (!(op->gaps & GAP_NOT_WAITED) && reaches_unwatched(op)) outwait_unwatched(op);
  global_unlock();
  return !(op->gaps & GAP_NOT_WAITED);
}

void waiting_leave_running(const Op *op) {
  if (op->kernel && op->kernel->never_wait) return;  // A collective's peers follow at once, so it will end.
  u64 stamp = entry_for(&stuck, op)->stamp;
  FOR_EACH (Operand, operand, op->operands)
    if (operand->block) operand->block->stuck_stamp = stamp;
}

void waiting_note_unselected(const Op *op) {
  entry_for(&unwatched, op);
  FOR_EACH (Operand, operand, op->operands)
    if (operand->block && operand->role != ROLE_SOURCE) operand->block->unwatched_in = unwatched_round;
}

bool waiting_anything_stuck(void) { return stuck.size; }

void waiting_forget_stream(u64 stream) {
  Buffer *lists[] = {&stuck, &unwatched};
  for (size_t list = 0; list < LENGTH(lists); list++)
    for (size_t i = COUNT(*lists[list], Busy); i--;)
      if (ITEMS(*lists[list], Busy)[i].stream == stream) remove_entry(lists[list], i);
}

void waiting_reset(void) {
  buffer_free(&stuck);
  buffer_free(&unwatched);
  map_clear(&late_sites, NULL);
}
