#include "wire/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/lock.h"
#include "wire/pack.h"
#include "wire/summon.h"

enum { CHANNEL_BYTES = HEADER_BYTES + MAILBOX_BYTES + RING_BYTES, BATCH_BYTES = 1 << 20 };
_Static_assert(BATCH_ENDS == RING_BYTES / BATCH_BYTES + 1, "a full ring needs an end for each batch");

#define FIELD_INDEX(name) INDEX_OF_##name,
#define CHECK_FIELD(name)                                                  \
  _Static_assert(offsetof(Channel, name) == INDEX_OF_##name * sizeof(u64), \
                 "Channel differs from the "                               \
                 "schema");
enum { HEADER_FIELDS(FIELD_INDEX) };
HEADER_FIELDS(CHECK_FIELD)

Channel *channel;
static u64 session;  // The one that was accepted last.
static u64 batch_start;
static Buffer question;

static char *mailbox(void) { return (char *)channel + HEADER_BYTES; }
static char *ring(void) { return mailbox() + MAILBOX_BYTES; }

static void abandon_for_lack_of_memory(void) { channel_abandon("the process is out of memory"); }

int channel_create(void) {
  struct rlimit file_size;  // Growing a file past this limit would kill the program.
  if (getrlimit(RLIMIT_FSIZE, &file_size) || file_size.rlim_cur < CHANNEL_BYTES) return -1;
  int low = memfd_create("hiptrace", MFD_CLOEXEC);
  if (low < 0) return -1;
  int file = fcntl(low, F_DUPFD_CLOEXEC, 200);  // Leaves the low numbers to the program.
  if (file < 0)
    file = low;
  else
    close(low);
  Channel *memory = MAP_FAILED;
  if (ftruncate(file, CHANNEL_BYTES) == 0)
    memory = mmap(NULL, CHANNEL_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) {
    close(file);
    return -1;
  }
  memory->layout = CHANNEL_LAYOUT;
  session = batch_start = 0;
  heap_on_exhaustion(abandon_for_lack_of_memory);
  STORE(channel, memory);
  return file;
}

bool channel_introduce(const char *socket_path) {
  int file = channel_create();
  bool known = summon(socket_path, file);
  if (file >= 0) close(file);
  return known && file >= 0;
}

void channel_drop(void) {
  if (channel) munmap(channel, CHANNEL_BYTES);
  channel = NULL;
}

void channel_abandon(const char *cause) {
  if (!channel) return;
  u64 state = __atomic_exchange_n(&channel->state, STATE_ABANDONED, __ATOMIC_ACQ_REL);
  if (state == STATE_RECORDING)
    dprintf(STDERR_FILENO, "hiptrace: warning: %s; the program goes on unrecorded\n", cause);
}

bool channel_session_is_new(void) { return LOAD(channel->session) != LOAD(session); }

void channel_accept_session(void) {
  STORE(session, LOAD(channel->session));
  channel->start = batch_start = channel->head;
  STORE(channel->tail, channel->head);
  STORE(channel->unfinished_ops, 0);
  channel->launches = channel->waited = channel->split_graphs = channel->size_limited = 0;
  channel->unverified = channel->waited_for_pool = 0;
  STORE(channel->accepted_session, session);
}

static bool is_open(void) {
  u64 state = LOAD(channel->state);
  return (state == STATE_RECORDING || state == STATE_STOPPING) && !channel_session_is_new();
}

static void ring_doorbell(void) {
  __atomic_add_fetch(&channel->doorbell, 1, __ATOMIC_RELEASE);
  syscall(SYS_futex, &channel->doorbell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

// A slow recorder is waited for. One that is dead or silent is not.
static bool wait_in_session(u64 awaited_session, const u64 *counter, u64 goal) {
  if (LOAD(*counter) >= goal) return true;
  ring_doorbell();
  Pacer silence = {0};
  u64 heartbeat = LOAD(channel->heartbeat);
  while (LOAD(*counter) < goal) {
    if (!is_open() || LOAD(session) != awaited_session) return false;
    if (heartbeat != LOAD(channel->heartbeat)) {
      heartbeat = LOAD(channel->heartbeat);
      // Restarts the deadline. From 16 ms on `pace` sleeps its longest, so this does not go back to spinning.
      silence.waited = least(silence.waited, 16 * MILLISECOND);
    }
    if (channel->recorder_pid && kill((pid_t)channel->recorder_pid, 0) && errno == ESRCH)
      channel_abandon("the recorder is gone");
    if (pace(&silence) > channel->stall_ns) channel_abandon("the recorder does not answer");
  }
  return true;
}

static bool wait_until_reached(const u64 *counter, u64 goal) {
  return wait_in_session(session, counter, goal);
}

static u64 copy_into_ring(u64 position, const void *bytes, size_t size) {
  if (!size) return position;
  size_t offset = position % RING_BYTES, first = least(size, RING_BYTES - offset);
  memcpy(ring() + offset, bytes, first);
  memcpy(ring(), (const char *)bytes + first, size - first);
  return position + size;
}

void channel_write(const Buffer *rows, const void *payload, size_t payload_size) {
  if (!is_open()) return;
  u64 size = rows->size + payload_size, end = channel->head + size;
  if (size > RING_BYTES) return channel_abandon("one op needs more than 32 MiB to describe");
  if (end > RING_BYTES && !wait_until_reached(&channel->tail, end - RING_BYTES)) return;
  copy_into_ring(copy_into_ring(channel->head, rows->bytes, rows->size), payload, payload_size);
  STORE(channel->head, end);
  if (end - batch_start < BATCH_BYTES) return;
  STORE(channel->batch_ends[end / BATCH_BYTES % BATCH_ENDS], batch_start = end);
  ring_doorbell();
}

void channel_reserve_values(size_t size, u64 op_count) {
  // Compression moves the limit. So before giving up, let the recorder catch up and move it.
  if (channel->head + size > LOAD(channel->value_limit)) wait_until_reached(&channel->stored, channel->head);
  // The settings of a closed session may be the next one's already.
  if (channel->head + size <= LOAD(channel->value_limit) || !is_open()) return;
  channel->limited_launch = channel->launches;
  STORE(channel->size_limited, op_count);
  STORE(channel->capture, CAPTURE_DIGESTS);
  STORE(channel->steered, false);  // Without its own values, a run could not show what was replaced.
  ring_doorbell();
}

Buffer *channel_question(const char *topic, size_t argument_count) {
  question.size = 0;
  pack_array(&question, 1 + argument_count);
  pack_text(&question, topic);
  return &question;
}

Answer channel_ask(void) {
  if (!is_open() || question.size > MAILBOX_BYTES) return (Answer){0};
  memcpy(mailbox(), question.bytes, question.size);
  channel->question_size = question.size;
  STORE(channel->asked, channel->asked + 1);
  if (!wait_until_reached(&channel->answered, channel->asked)) return (Answer){0};
  return (Answer){mailbox(), mailbox() + least(channel->answer_size, MAILBOX_BYTES)};
}

void channel_await_kernels(u64 count, bool unlock) {
  u64 present = session;
  if (unlock) global_unlock();
  wait_in_session(present, &channel->kernels_read, count);
  if (unlock) global_lock();
}

u64 answer_word(Answer *answer) {
  if (answer->end - answer->next < 8) return 0;
  answer->next += 8;
  return word_at(answer->next - 8);
}

char *answer_copy(Answer *answer, size_t *size_out) {
  size_t size = answer_word(answer);
  size = least(size, answer->end - answer->next);
  char *copy = allocate_zeroed(size + 1);
  if (size) {
    memcpy(copy, answer->next, size);
    answer->next += size;
  }
  if (size_out) *size_out = size;
  return copy;
}
