// The actions that hook PyTorch.
#include "actions/actions.h"
#include "base/lock.h"
#include "frameworks/pytorch.h"
#include "graphs/capturing.h"
#include "memory/tensors.h"
#include "wire/session.h"

u64 on_tensor(Call *call) {
  if (session_is_joined() && channel->capture != CAPTURE_CALLS) {
    global_lock();
    if ((int64_t)call->field.size > 0)
      tensors_add(call->field.address, call->field.size, any_capture_is_open());
    else
      tensors_free(call->field.address);
    global_unlock();
  }
  return call_real(call);
}

void after_start_pytorch(const Call *call) {
  (void)call;
  pytorch_meet();
}

void after_make_tensor(const Call *call) { pytorch_note_tensor((void *)call->field.out, true); }
void after_view_tensor(const Call *call) { pytorch_note_tensor((void *)call->field.out, false); }
