// The actions for the code that a program registers as it is loaded. The loader's lock may be held.
#include "actions/actions.h"
#include "code/registry.h"

u64 on_register_binary(Call *call) {
  u64 binary = call_real(call);
  registry_add_binary(binary, call->field.address);
  return binary;
}

// The module that a CUDA library has in the current context.
u64 on_register_part(Call *call) {
  u64 result = call_real(call);
  if ((int)result == 0) registry_add_part(word_at((const void *)call->field.out), call->field.module);
  return result;
}

u64 on_register_function(Call *call) {
  registry_add_kernel(call->field.module, call->field.handle);
  return call_real(call);
}

u64 on_register_variable(Call *call) {
  registry_add_variable(call->field.module, call->field.address, (const char *)call->field.name);
  return call_real(call);
}

u64 on_register_managed(Call *call) {
  u64 result = on_register_variable(call);
  registry_mark_managed(call->field.module, call->field.address);
  return result;
}

u64 on_unregister_binary(Call *call) {
  registry_remove_binary(call->field.module);
  return call_real(call);
}
