// A session is one recording of this process. The agent stays loaded after it, so a later attach begins
// another. These are the facts about the current one; actions/lifecycle.c decides when one begins.
#pragma once

#include "wire/channel.h"

// Rises with each session and in a forked child. Whatever can outlive a session, such as an op in flight or a
// thread's own variables, notes this to tell that it is stale.
extern u64 session_generation;
extern u64 session_started;    // On the clock of `now`.
extern u64 session_joined;     // The recorder's number for it, once the agent is ready to record.
extern u64 session_op_count;   // How many ops have got a number.
extern bool session_attached;  // The process ran before the session, so it has memory that we never saw made.

// These need the lock. Between the first two, the caller forgets what the last session knew.
void session_begin(void);
void session_mark_joined(void);
void session_forget(void);  // In a forked child.

// Whether the agent has taken up the session that the recorder asks for. These need no lock.
static inline bool session_is_current(const Channel *shared) {
  return LOAD(shared->session) == LOAD(session_joined);
}
bool session_is_joined(void);  // The same, and it is recording.
