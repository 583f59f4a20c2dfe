// Memory shared with the recorder: its settings, a ring of outgoing rows, and a mailbox for questions.
//
// The recorder passes the ring's bytes on over ZeroMQ. Sending from here instead would lose the last
// ops of a program that crashes, unless we took over its signal handlers. It would also load the
// system's libstdc++ along with libzmq, ahead of the newer one that a runtime may need.
#pragma once

#include "base/base.h"

typedef struct {
  u64 layout, state;
  // Written by the recorder.
  u64 session, process, capture, first_launch, last_launch, stop_after_window, fill, attached;
  u64 wait_ns, stall_ns, recorder_pid, heartbeat;
  u64 tail, stored, value_limit;  // Positions in the ring.
  u64 answered, answer_size;
  // Written by the agent.
  u64 accepted_session, start, head, doorbell, asked, question_size;
  u64 unfinished_ops, launches, waited, split_graphs, size_limited, ending, exit_status;
  u64 batch_ends[BATCH_ENDS];  // Recent places where the ring may be cut between two ops.
} Channel;

extern Channel *channel;

int channel_create(void);  // Returns the file descriptor of the memory, or -1.
bool channel_introduce(const char *socket_path);
void channel_drop(void);
void channel_abandon(const char *cause);

// The rest need the session's lock.
void channel_accept_session(void);
bool channel_session_is_new(void);
void channel_write(const Buffer *rows, const void *payload, size_t payload_size);
bool channel_has_room_for_values(size_t size);

// A question is MessagePack. Its answer is words and word-counted strings, valid until the next one.
typedef struct {
  const char *next, *end;
} Answer;

Buffer *channel_question(const char *topic, size_t argument_count);
Answer channel_ask(void);
u64 answer_word(Answer *answer);                      // 0 when there is no more.
char *answer_copy(Answer *answer, size_t *size_out);  // The caller frees it. Ends with a NUL.
