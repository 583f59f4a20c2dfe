// The actions for the code that a program registers as it is loaded. The loader's lock may be held.
#include "actions/actions.h"
#include "code/loader.h"
#include "code/registry.h"
#include "runtime/handlers.h"

// The wrapper around the bundle need not outlive this call.
u64 on_register_binary(Call *call) {
  u64 binary = call_real(call);
  registry_add_binary(binary, call->field.address);
  return binary;
}

// The module that a library has in the current context.
u64 on_register_part(Call *call) {
  u64 result = call_real(call);
  if ((int)result == 0) registry_add_part(word_at((const void *)call->field.out), call->field.module);
  return result;
}

// HIP loads a binary's code at the first call that names one of its kernels.
u64 on_name_kernel(Call *call) {
  loader_begin_call();
  u64 result = call_real(call);
  loader_end_call(registry_registration_of(call->field.handle));
  if ((int)result == 0 && call->field.out)
    registry_add_function(word_at((const void *)call->field.out), call->field.handle);
  return result;
}

u64 on_register_function(Call *call) {
  registry_add_kernel(call->field.module, call->field.handle);
  return on_name_kernel(call);
}

void amid_freeze_executable(const Call *call) { loader_note_load(call->field.handle); }

u64 on_register_variable(Call *call) {
  registry_add_variable(call->field.module, call->field.address, (const char *)call->field.name);
  return call_real(call);
}

u64 on_register_managed(Call *call) {
  u64 result = on_register_variable(call);
  registry_mark_managed(call->field.address, call->field.size);
  return result;
}

// An exit handler that dates from a library's constructor runs only after HIP's destructors. This is in time.
u64 on_unregister_binary(Call *call) {
  handlers_outwait();
  registry_remove_binary(call->field.module);
  return call_real(call);
}
