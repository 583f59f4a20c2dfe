#include "wire/session.h"

#include "base/clock.h"

u64 session_generation, session_started, session_op_count, session_joined;
bool session_attached;

void session_begin(void) {
  channel_accept_session();
  session_generation++;
  session_started = now();
  session_op_count = 0;
  session_attached = channel->attached;
}

void session_mark_joined(void) { STORE(session_joined, channel->accepted_session); }

void session_forget(void) {
  session_joined = 0;
  session_generation++;
}

bool session_is_joined(void) {
  const Channel *shared = LOAD(channel);
  return shared && LOAD(shared->state) == STATE_RECORDING && session_is_current(shared);
}
