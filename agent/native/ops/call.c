#include "ops/call.h"

#include <errno.h>

#include "capture/turn.h"
#include "runtime/guard.h"

void program_call_begin(void) {
  guard_before_program_call();
  turn_note_program_call(true);
}

void program_call_end(int status) {
  turn_note_program_call(false);
  guard_after_program_call(status);
}

u64 call_real(const Call *call) {
  program_call_begin();
  errno = *call->program_errno;
  u64 result = hook_forward(call->hook, call->arguments);
  *call->program_errno = errno;
  program_call_end((int)result);
  return result;
}
