// Memory shared with the recorder: its settings, a ring of outgoing rows, and a mailbox for questions.
//
// The recorder passes the ring's bytes on over ZeroMQ. Sending from here instead would lose the last
// ops of a program that crashes, unless we took over its signal handlers. It would also load the
// system's libstdc++ along with libzmq, ahead of the newer one that a runtime may need.
#pragma once

#include "base/buffer.h"
#include "base/schema.h"

// The start of the memory. A position in the ring counts all bytes ever written, so it never wraps.
typedef struct {
  u64 layout;  // CHANNEL_LAYOUT, so that a recorder of another version can refuse.
  u64 state;   // STATE_*. Both ends change it.

  // The recorder's settings.
  u64 session;                    // Raised to ask for a new session.
  u64 process;                    // This process's number in the run.
  u64 capture;                    // CAPTURE_*. At --max-size the agent lowers it to digests.
  u64 first_launch, last_launch;  // The window. 0 for no last one.
  u64 stop_after_window;
  u64 fill;  // FILL_*.
  u64 attached;
  u64 steered;   // For `record --against`. The recorder may then move the window. Ends at --max-size.
  u64 thorough;  // Nothing may be taken on trust.
  u64 tripwire_op, tripwire_position;  // The operand of ops/tripwire.h. An op of 0 for none.
  u64 wait_ns;                         // The deadline of a wait for the GPU.
  u64 stall_ns;                        // The deadline of a wait for a recorder whose heartbeat stands still.
  u64 recorder_pid;                    // 0 if it is in another PID namespace.

  // The recorder's progress.
  u64 heartbeat;
  u64 tail, stored;  // Up to where the ring may be overwritten, and up to where the collector has it.
  u64 value_limit;   // The position at which the run would outgrow --max-size.
  u64 answered, answer_size;
  u64 kernels_read;  // How many of the questions that it answers in the background are done.

  // The agent's progress.
  u64 accepted_session;
  u64 start, head;  // Where the session's rows begin and end.
  u64 doorbell;     // A futex that wakes the recorder.
  u64 asked, question_size;
  u64 unfinished_ops;  // A recorder that is stopping waits for these.
  u64 launches, failed_calls;
  u64 waited, waited_for_pool, split_graphs;  // Flags that the recorder turns into notes.
  u64 unverified;                             // How many regions are still owed a sweep.
  u64 size_limited, limited_launch;  // The counts of ops and launches when --max-size was reached. 0 before.
  u64 ending, exit_status;           // ENDING_*.
  u64 batch_ends[BATCH_ENDS];        // Recent positions at which the ring may be cut between two ops.
} Channel;

extern Channel *channel;  // NULL until it is created, and again in a forked child.

int channel_create(void);  // Returns the file descriptor of the memory, or -1.
// Creates it, and waits until the recorder at that socket has taken it.
bool channel_introduce(const char *socket_path);
void channel_drop(void);
// Ends the recording with a warning, and lets the program go on.
void channel_abandon(const char *cause);

// The rest need the lock.
void channel_accept_session(void);
bool channel_session_is_new(void);
// Waits while the ring is full.
void channel_write(const Buffer *rows, const void *payload, size_t payload_size);
// If they would outgrow --max-size, the session goes on as one of digests. `op_count` is noted for that.
void channel_reserve_values(size_t size, u64 op_count);

// To ask the recorder something, pack the arguments into the buffer that `channel_question` gives, then call
// `channel_ask`, which waits. The answer is 8-byte words, and strings that each follow a word with their
// size. It is valid until the next question, and empty if the recorder is gone.
typedef struct {
  const char *next, *end;
} Answer;

Buffer *channel_question(const char *topic, size_t argument_count);
Answer channel_ask(void);
// Waits until the recorder has read that many kernels. With `unlock`, other threads have the lock meanwhile.
void channel_await_kernels(u64 count, bool unlock);
u64 answer_word(Answer *answer);                      // 0 when there is no more.
char *answer_copy(Answer *answer, size_t *size_out);  // The caller frees it. Ends with a NUL.
