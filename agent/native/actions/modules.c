// The actions for code that the program loads by hand.
#include "actions/actions.h"
#include "actions/allocating.h"
#include "actions/lifecycle.h"
#include "actions/searches.h"
#include "base/lock.h"
#include "code/kernels.h"
#include "code/loader.h"
#include "code/registry.h"
#include "code/variables.h"
#include "memory/blocks.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "runtime/loaded.h"
#include "wire/channel.h"
#include "wire/pack.h"

static u64 result_of(const Call *call) {
  return call->field.out ? word_at((const void *)call->field.out) : 0;
}

// The recorder copies the code now, as the program may delete it next.
static void announce(const Call *call, bool from_file) {
  global_lock();
  Buffer *question = channel_question(from_file ? "module_file" : "module_image", 2);
  pack_int(question, result_of(call));
  from_file ? pack_text(question, (const char *)call->field.name) : pack_int(question, call->field.address);
  channel_ask();
  global_unlock();
}

static u64 load_module(Call *call, bool from_file) {
  loader_begin_call();
  u64 result = search_for_module(call);
  if ((int)result) return result;
  loader_end_call(result_of(call));
  registry_add_module(result_of(call), 0);  // Whatever had that handle before is gone.
  announce(call, from_file);
  return result;
}

// What CUDA's runtime loads is part of a binary, so it needs no copy. It may also come under the loader's
// lock.
u64 on_register_image(Call *call) {
  static const char wrapper_magic[] = {'\xb1', 'C', 'b', 'F'};
  u64 result = call_real(call);
  if ((int)result) return result;
  registry_add_module(result_of(call), call->field.address);
  if (memcmp((const void *)call->field.address, wrapper_magic, sizeof wrapper_magic) && join_if_recording()) {
    runtime_introduce(call->runtime);
    announce(call, false);
  }
  return result;
}

u64 on_load_module_file(Call *call) { return load_module(call, true); }
u64 on_load_module_image(Call *call) { return load_module(call, false); }

// A library's code is loaded only now.
u64 on_get_function(Call *call) {
  loader_begin_call();
  u64 result = search_for_function(call);
  if ((int)result) return result;
  loader_end_call(call->field.module);
  global_lock();
  kernels_note_function(result_of(call), call->field.module, call->field.in_library);
  global_unlock();
  return result;
}

// The call does not say how much of the list it has filled.
u64 on_list_functions(Call *call) {
  const Fields *f = &call->field;
  unsigned count = 0;
  loader_begin_call();
  u64 result = call_real(call);
  loader_end_call(f->module);
  if ((int)result || RUN(call->runtime, LIBRARY_KERNEL_COUNT, AT(count), f->module)) return result;
  global_lock();
  for (u64 i = 0; i < least(count, f->count); i++)
    kernels_note_function(((const u64 *)f->list)[i], f->module, true);
  global_unlock();
  return result;
}

// A library's function can be had without its module, and nothing leads back from it to the library.
u64 on_get_library_function(Call *call) {
  u64 result = call_real(call), library = 0, part = 0;
  if ((int)result == 0 && !RUN(call->runtime, HANDLE_MODULE, AT(library), call->field.handle) &&
      !RUN(call->runtime, FUNCTION_MODULE, AT(part), result_of(call)))
    registry_add_part(part, library);
  return result;
}

u64 on_get_variable(Call *call) {
  u64 result = call_real(call), address = 0, size = 0;
  if ((int)result || !call->field.out) return result;
  // The program need not have asked for the size.
  u64 arguments[ARGUMENT_SLOTS] = {AT(address), AT(size), call->field.module, call->field.name};
  Call again = *call;
  again.arguments = arguments;
  if ((int)call_real(&again) || !size) return result;
  int device = runtime_current_device(call->runtime);
  global_lock();
  variable_in_module(call->runtime, address, size, device, (const char *)call->field.name,
                     call->field.module);
  kernels_note_variable(call->field.module, address);
  global_unlock();
  return result;
}

// The program may put the address into a pointer table, where only known memory counts as a pointer.
u64 on_get_symbol(Call *call) {
  loader_begin_call();
  u64 result = call_real(call);
  loader_end_call(registry_registration_of(call->field.address));
  if ((int)result) return result;
  int device = runtime_current_device(call->runtime);
  global_lock();
  variable_block(call->runtime, call->field.address, device, NULL);
  global_unlock();
  return result;
}

u64 on_unload_module(Call *call) {
  if (!call->field.module) return call_real(call);
  global_lock();
  kernels_forget_module(call->field.module);
  for (Block *symbol; (symbol = blocks_symbol_of(call->field.module));) retire_block(symbol, 0);
  pack_int(channel_question("module_unloaded", 1), call->field.module);
  channel_ask();
  global_unlock();
  return call_real(call);
}
