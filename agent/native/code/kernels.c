#include "code/kernels.h"

#include "base/heap.h"
#include "base/map.h"
#include "code/registry.h"
#include "memory/blocks.h"
#include "wire/channel.h"
#include "wire/pack.h"

enum { EXTRA_BUFFER = 1, EXTRA_SIZE = 2, MAX_ARGS_BYTES = 1 << 20 };

typedef struct {
  char *name;
  u64 host_address;
  bool optional;  // Nothing can write it, or it is the compiler's own.
  u64 address;
  int resolved_on;  // The device, plus 1.
} Variable;

typedef struct {
  u64 module, address;
} LookedUpVariable;

// A kernel is never freed, since a graph or another thread's op may refer to it.
static Map kernel_by_handle, module_of_function;
static Buffer launch_counts, looked_up;
static u64 unloads_seen;

static void pack_question(const Kernel *kernel, u64 handle, int device) {
  Buffer *question = channel_question("kernel", 6);
  pack_text(question, kernel->facts.symbol);
  pack_int(question, device);
  pack_int(question, kernel->hip_module);
  pack_int(question, kernel->wrapper);
  pack_int(question, kernel->facts.by_handle ? handle : 0);
  if (!kernel->facts.has_layout) return pack_nil(question);
  pack_array(question, 2 * COUNT(kernel->facts.parameters, Parameter));
  FOR_EACH (Parameter, parameter, kernel->facts.parameters) {
    pack_int(question, parameter->offset);
    pack_int(question, parameter->size);
  }
}

static void read_answer(Kernel *kernel, Answer *answer) {
  kernel->id = answer_word(answer);
  kernel->name_index = answer_word(answer);
  kernel->selected = answer_word(answer);
  kernel->never_wait = answer_word(answer);
  kernel->facts.has_layout = answer_word(answer);
  kernel->facts.parameters.size = 0;
  for (u64 count = answer_word(answer); count--;) {
    Parameter *parameter = APPEND(kernel->facts.parameters, Parameter);
    parameter->offset = answer_word(answer);
    parameter->size = answer_word(answer);
    parameter->pointer = answer_word(answer);
    kernel->args_size = most(kernel->args_size, (u64)parameter->offset + parameter->size);
  }
  if (kernel->args_size > MAX_ARGS_BYTES) kernel->facts.has_layout = false;
  for (u64 count = answer_word(answer); count--;) {
    Variable *variable = APPEND(kernel->variables, Variable);
    variable->name = answer_copy(answer, NULL);
    variable->host_address = answer_word(answer);
    variable->optional = answer_word(answer);
    u64 registered = registry_variable_named(kernel->wrapper, variable->name);
    if (registered) variable->host_address = registered;
  }
}

Kernel *kernel_of(const Call *call, int device) {
  if (unloads_seen != registry_unloads()) {  // Another library's handles may lie at those addresses now.
    unloads_seen = registry_unloads();
    map_clear(&kernel_by_handle, NULL);
  }
  u64 handle = call->field.function ? call->field.function : call->field.handle;
  Kernel *kernel = (Kernel *)map_get(&kernel_by_handle, handle + 1);
  if (kernel) return kernel;
  kernel = allocate_zeroed(sizeof *kernel);
  kernel->hip_module = map_get(&module_of_function, handle);
  kernel->wrapper = registry_wrapper_of(handle);
  if (handle)
    call->runtime->platform->describe_kernel(call->runtime, handle,
                                             call->field.function || kernel->hip_module, &kernel->facts);
  pack_question(kernel, handle, device);
  Answer answer = channel_ask();
  read_answer(kernel, &answer);
  // A handle that has no name may get one, as when CUDA has no context yet.
  if (kernel->facts.symbol || !handle) map_put(&kernel_by_handle, handle + 1, (u64)kernel);
  return kernel;
}

u64 kernel_count_launch(const Kernel *kernel) {
  while (COUNT(launch_counts, u64) <= kernel->name_index) APPEND(launch_counts, u64);
  return ++ITEMS(launch_counts, u64)[kernel->name_index];
}

bool kernel_pack_arguments(const Kernel *kernel, const Call *call, Buffer *args) {
  if (!kernel->facts.has_layout) return false;
  const char *const *params = (const char *const *)call->field.params;
  const char *packed = call->packed_args;
  u64 packed_size = call->field.size;
  for (const u64 *extra = (const u64 *)call->field.extra;
       !params && extra && (*extra == EXTRA_BUFFER || *extra == EXTRA_SIZE); extra += 2) {
    if (*extra == EXTRA_BUFFER) packed = (const char *)extra[1];
    if (*extra == EXTRA_SIZE && extra[1]) packed_size = word_at((const void *)extra[1]);
  }
  if (kernel->args_size && !params && !packed) return false;
  memset(buffer_extend(args, kernel->args_size), 0, kernel->args_size);
  FOR_EACH (Parameter, parameter, kernel->facts.parameters) {
    const char *value = params ? *params++ : packed + parameter->offset;
    u64 size = params ? parameter->size
                      : least(parameter->size, packed_size - least(packed_size, parameter->offset));
    if (value) memcpy(args->bytes + parameter->offset, value, size);
  }
  return true;
}

static Block *managed_variable(Runtime *runtime, u64 host_address) {
  Block *block = block_at(runtime, word_at((const void *)host_address));
  if (block) block_set_name(block, registry_name_of(host_address));
  return block;
}

void kernels_note_managed_variables(Runtime *runtime) {
  for (u64 variable; (variable = registry_take_managed());) managed_variable(runtime, variable);
}

Block *kernel_host_symbol(Runtime *runtime, u64 host_address, int device, const char *name) {
  if (registry_is_managed(host_address)) return managed_variable(runtime, host_address);
  u64 address = 0, size = 0;
  if (ASK(runtime, SYMBOL_ADDRESS, AT(address), host_address) ||
      ASK(runtime, SYMBOL_SIZE, AT(size), host_address) || !size)
    return NULL;
  return blocks_add_symbol(address, size, device, name ? name : registry_name_of(host_address), 0);
}

static Block *resolve(const Kernel *kernel, Variable *variable, const Op *op) {
  if (variable->resolved_on == op->device + 1) {
    Block *symbol = block_at(NULL, variable->address);
    if (!variable->address || (symbol && symbol->base.facts.kind == MEMORY_SYMBOL)) return symbol;
  }
  Block *symbol = NULL;
  u64 address = 0, size = 0;
  if (variable->host_address)
    symbol = kernel_host_symbol(op->runtime, variable->host_address, op->device, variable->name);
  else if (kernel->hip_module &&
           !ASK(op->runtime, GET_VARIABLE, AT(address), AT(size), kernel->hip_module, (u64)variable->name) &&
           size)
    symbol = blocks_add_symbol(address, size, op->device, variable->name, kernel->hip_module);
  variable->address = symbol ? symbol->base.facts.address : 0;
  variable->resolved_on = op->device + 1;
  return symbol;
}

void kernel_visit_symbols(Kernel *kernel, Op *op, void (*visit)(Op *, Block *)) {
  FOR_EACH (Variable, variable, kernel->variables) {
    Block *symbol = resolve(kernel, variable, op);
    if (symbol || !variable->optional) visit(op, symbol);
  }
  // CUDA does not tell which variables a kernel uses, so it gets those of its module that the host knows.
  FOR_EACH (LookedUpVariable, variable, looked_up) {
    if (variable->module != kernel->facts.module && variable->module != kernel->facts.alias) continue;
    Block *symbol = block_at(NULL, variable->address);
    if (symbol && symbol->base.facts.device == op->device) visit(op, symbol);
  }
}

void kernels_note_function(u64 function, u64 module) { map_put(&module_of_function, function, module); }

void kernels_note_variable(u64 module, u64 address) {
  FOR_EACH (LookedUpVariable, variable, looked_up)
    if (variable->address == address) return;
  *APPEND(looked_up, LookedUpVariable) = (LookedUpVariable){module, address};
}

void kernels_forget_module(u64 module) {
  for (size_t i = 0; i < kernel_by_handle.capacity; i++) {
    const Kernel *kernel = (const Kernel *)kernel_by_handle.entries[i].value;
    bool home_unknown = kernel && !kernel->hip_module && !kernel->facts.module && !kernel->wrapper;
    if (kernel && (!module || home_unknown || module == kernel->hip_module ||
                   module == kernel->facts.module || module == kernel->facts.alias))
      kernel_by_handle.entries[i].value = 0;
  }
  for (size_t i = 0; i < module_of_function.capacity; i++)
    if (!module || module_of_function.entries[i].value == module) module_of_function.entries[i].value = 0;
  size_t kept = 0;
  FOR_EACH (LookedUpVariable, variable, looked_up)
    if (module && variable->module != module) ITEMS(looked_up, LookedUpVariable)[kept++] = *variable;
  looked_up.size = kept * sizeof(LookedUpVariable);
}

void kernels_reset(void) {
  kernels_forget_module(0);
  buffer_free(&launch_counts);
}
