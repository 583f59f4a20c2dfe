#include "code/kernels.h"

#include "base/heap.h"
#include "base/lock.h"
#include "base/map.h"
#include "code/loader.h"
#include "code/registry.h"
#include "code/variables.h"
#include "memory/blind_spots.h"
#include "memory/blocks.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "runtime/loaded.h"
#include "wire/channel.h"
#include "wire/pack.h"
#include "wire/session.h"

enum { EXTRA_BUFFER = 1, EXTRA_SIZE = 2 };  // The vendors' keys in a launch's `extra` list.
enum { MAX_ARGS_BYTES = 1 << 20 };

typedef struct {
  char *name;
  u64 host_address;
  bool optional;  // Missing it leaves no gap: nothing can write it, or it is the compiler's own.
  u64 address;
  int resolved_on;  // The device, plus 1.
} Variable;

typedef struct {
  u64 module, address;
} LookedUpVariable;

static Map kernel_by_key, module_of_function, is_in_library, architecture_of_device;
static Buffer launch_counts, looked_up;
static Buffer all_kernels;  // Of pointers.
static u64 unloads_seen;

// What the program loaded: a module, or on CUDA perhaps a library. 0 for a HIP binary that registered itself.
static u64 home_of(const Kernel *kernel) {
  return kernel->hip_module    ? kernel->hip_module
         : kernel->facts.alias ? kernel->facts.alias
                               : kernel->facts.module;
}

static void free_kernel(Kernel *kernel) {
  FOR_EACH (Variable, variable, kernel->variables) free(variable->name);
  buffer_free(&kernel->variables);
  buffer_free(&kernel->unaligned);
  buffer_free(&kernel->facts.parameters);
  free(kernel);
}

// `ticket` is what the recorder gave for reading the kernel's code, or 0.
static void pack_question(const Kernel *kernel, u64 ticket, int device) {
  Buffer *question = channel_question("kernel", 6);
  pack_text(question, kernel->facts.symbol);
  pack_int(question, device);
  pack_int(question, registry_whole_of(home_of(kernel)));
  pack_int(question, kernel->image);
  pack_int(question, ticket);
  if (!kernel->facts.has_layout) return pack_nil(question);
  pack_array(question, 2 * COUNT(kernel->facts.parameters, Parameter));
  FOR_EACH (Parameter, parameter, kernel->facts.parameters) {
    pack_int(question, parameter->offset);
    pack_int(question, parameter->size);
  }
}

// In the order in which the recorder's `on_kernel` writes it.
static void read_answer(Kernel *kernel, Answer *answer) {
  kernel->id = answer_word(answer);
  kernel->name_index = answer_word(answer);
  kernel->selected = answer_word(answer);
  kernel->never_wait = answer_word(answer);
  kernel->only_delays = answer_word(answer);
  kernel->blind_spots = answer_word(answer);
  kernel->lacks_code = answer_word(answer);
  kernel->facts.has_layout = answer_word(answer);
  kernel->facts.parameters.size = 0;
  for (u64 count = answer_word(answer); count--;) {
    Parameter *parameter = APPEND(kernel->facts.parameters, Parameter);
    parameter->offset = answer_word(answer);
    parameter->size = answer_word(answer);
    parameter->pointer = answer_word(answer);
    parameter->output = answer_word(answer);
    parameter->may_be_handle = answer_word(answer);
    parameter->to_structs = answer_word(answer);
    kernel->args_size = most(kernel->args_size, (u64)parameter->offset + parameter->size);
  }
  if (kernel->args_size > MAX_ARGS_BYTES) kernel->facts.has_layout = false;
  for (u64 count = answer_word(answer); count--;) {
    Variable *variable = APPEND(kernel->variables, Variable);
    variable->name = answer_copy(answer, NULL);
    variable->host_address = answer_word(answer);
    variable->optional = answer_word(answer);
    u64 registered = registry_variable_named(kernel->registration, variable->name);
    if (registered) variable->host_address = registered;
  }
}

// The handle by which a binary registered the kernel, or 0. Its function may have come to be another's.
static u64 registered_handle(Runtime *runtime, const Kernel *kernel, u64 handle) {
  if (kernel->facts.by_handle) return handle;
  u64 origin = kernel->hip_module ? 0 : registry_handle_of(handle);
  const char *name = origin ? runtime_text(runtime, HANDLE_NAME, origin) : NULL;
  return name && !strcmp(name, kernel->facts.symbol) ? origin : 0;
}

// HIP would load the code only inside the launch, which is too late for us. Loading can wait for running
// kernels, and those may wait for another thread's next call. Returns the kernel's registered handle.
static u64 load_hip_code(Runtime *runtime, Kernel *kernel, u64 handle, Buffer *holders) {
  u64 attributes[32] = {0}, registered = registered_handle(runtime, kernel, handle);
  kernel->registration = registry_registration_of(registered);
  kernel->image = registry_bundle_of(kernel->registration);
  if (kernel->facts.by_handle && ASK(runtime, LOAD_KERNEL, (u64)attributes, handle)) return registered;
  loader_end_call(kernel->registration);
  loader_list_holders(kernel->facts.symbol, registry_whole_of(kernel->hip_module) ?: kernel->registration,
                      holders);
  return registered;
}

static u64 ask_to_read(const Kernel *kernel, u64 registered, int device, const Buffer *holders) {
  Buffer *question = channel_question("read_kernel", 7);
  pack_text(question, kernel->facts.symbol);
  pack_int(question, device);
  pack_int(question, registry_whole_of(kernel->hip_module));
  pack_int(question, kernel->registration);
  pack_int(question, kernel->image);
  pack_int(question, registered);
  pack_array(question, COUNT(*holders, LoadedCode));
  FOR_EACH (LoadedCode, holder, *holders) {
    const u64 words[] = {holder->id, holder->address, holder->size, holder->segments};
    pack_array(question, LENGTH(words));
    for (size_t i = 0; i < LENGTH(words); i++) pack_int(question, words[i]);
  }
  Answer answer = channel_ask();
  return answer_word(&answer);
}

// One handle runs other code on each kind of GPU. The key is not 0 for a null handle, which may be launched.
static u64 key_of(Runtime *runtime, u64 handle, int device) {
  u64 architecture = map_get(&architecture_of_device, (u64)runtime + device);
  if (!architecture) {
    char name[256] = "";
    runtime->platform->architecture(runtime, device, name, sizeof name);
    map_put(&architecture_of_device, (u64)runtime + device, architecture = hash_text(0, name) | 1ULL << 63);
  }
  return handle ^ architecture;
}

// With `unlock`, this lets go of the lock for all that can take long, and gives NULL if the session changed.
static Kernel *learn(Runtime *runtime, u64 handle, bool is_function, int device, bool unlock) {
  Kernel *kernel = allocate_zeroed(sizeof *kernel);
  kernel->hip_module = map_get(&module_of_function, handle);
  kernel->in_library = kernel->hip_module && map_get(&is_in_library, handle);
  u64 generation = session_generation, registered = 0, ticket = 0;
  Buffer holders = {0};
  if (unlock) global_unlock();
  loader_begin_call();  // Asking for the layout may load the code already.
  if (handle)
    runtime->platform->describe_kernel(runtime, handle, is_function || kernel->hip_module, &kernel->facts);
  bool has_hip_code = runtime->platform->on_hsa && kernel->facts.symbol;
  if (has_hip_code) registered = load_hip_code(runtime, kernel, handle, &holders);
  if (unlock) global_lock();
  if (has_hip_code && generation == session_generation) {
    ticket = ask_to_read(kernel, registered, device, &holders);
    channel_await_kernels(ticket, unlock);
  }
  buffer_free(&holders);
  if (generation != session_generation || (unlock && !has_hip_code)) {
    free_kernel(kernel);
    return NULL;
  }
  // A graph's node names the same kernel by its function, which leads only to the module.
  if (kernel->facts.module && kernel->facts.alias)
    registry_add_part(kernel->facts.module, kernel->facts.alias);
  if (kernel->facts.module || kernel->facts.alias)
    kernel->image = registry_image_of(registry_whole_of(home_of(kernel)));
  pack_question(kernel, ticket, device);
  Answer answer = channel_ask();
  read_answer(kernel, &answer);
  *APPEND(all_kernels, Kernel *) = kernel;
  // A handle that has no name may get one, as when CUDA has no context yet.
  if (kernel->facts.symbol || !handle) map_put(&kernel_by_key, key_of(runtime, handle, device), (u64)kernel);
  return kernel;
}

static u64 handle_in(const Fields *launch) { return launch->function ?: launch->handle; }

static Kernel *known_kernel(Runtime *runtime, const Fields *launch, int device) {
  if (unloads_seen != registry_unloads()) {  // Another library's handles may lie at those addresses now.
    unloads_seen = registry_unloads();
    map_clear(&kernel_by_key, NULL);
  }
  return (Kernel *)map_get(&kernel_by_key, key_of(runtime, handle_in(launch), device));
}

Kernel *kernel_of(Runtime *runtime, const Fields *launch, int device) {
  return known_kernel(runtime, launch, device)
             ?: learn(runtime, handle_in(launch), launch->function, device, false);
}

void kernel_prepare(Runtime *runtime, const Fields *launch, int device) {
  if (!runtime->platform->on_hsa) return;
  global_lock();
  if (!known_kernel(runtime, launch, device)) {
    runtime_describe_device(runtime, device);
    learn(runtime, handle_in(launch), launch->function, device, true);
  }
  global_unlock();
}

u64 kernel_count_launch(const Kernel *kernel) {
  while (COUNT(launch_counts, u64) <= kernel->name_index) APPEND(launch_counts, u64);
  return ++ITEMS(launch_counts, u64)[kernel->name_index];
}

void kernel_keep_code(const Kernel *kernel, int device) {
  if (kernel->code_is_kept || channel->capture != CAPTURE_VALUES) return;
  ((Kernel *)kernel)->code_is_kept = true;
  Buffer *question = channel_question("keep_code", 2);
  pack_int(question, kernel->id);
  pack_int(question, device);
  channel_ask();
}

bool kernel_pack_arguments(const Kernel *kernel, const Fields *launch, const char *packed, Buffer *args) {
  if (!kernel->facts.has_layout) return false;
  const char *const *params = (const char *const *)launch->params;
  u64 packed_size = launch->size;
  for (const u64 *extra = (const u64 *)launch->extra;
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

static Block *resolve(const Kernel *kernel, Variable *variable, Runtime *runtime, int device) {
  if (variable->resolved_on == device + 1) {
    Block *symbol = block_at(NULL, variable->address);
    if (!variable->address || (symbol && symbol_in(symbol))) return symbol;
  }
  Block *symbol = NULL;
  u64 address = 0, size = 0, home = home_of(kernel);
  Service look_up = kernel->facts.alias || kernel->in_library ? LIBRARY_VARIABLE : GET_VARIABLE;
  if (!variable->host_address && !variable->optional && kernel->registration)
    variable->host_address = variable_registered(runtime, kernel->registration, variable->name);
  // Up to HIP 6 a kernel may run in another GPU's stream. HIP would give us the current GPU's variable.
  if (variable->host_address && device != runtime_current_device(runtime) &&
      !registry_managed_size(variable->host_address))
    return NULL;
  if (variable->host_address)
    symbol = variable_block(runtime, variable->host_address, device, variable->name);
  else if (home && !ASK(runtime, look_up, AT(address), AT(size), home, (u64)variable->name) && size)
    symbol = variable_in_module(runtime, address, size, device, variable->name, home);
  else if (home != kernel->hip_module)  // Only on CUDA do they differ.
    blind_spot_report(BLIND_VARIABLES, kernel->facts.symbol);
  variable->address = symbol ? symbol->base.facts.address : 0;
  variable->resolved_on = device + 1;
  return symbol;
}

static bool names_variable_at(const Kernel *kernel, u64 address) {
  FOR_EACH (Variable, variable, kernel->variables)
    if (variable->address == address) return true;
  return false;
}

void kernel_visit_symbols(Kernel *kernel, Runtime *runtime, int device, VisitSymbol *visit, void *context) {
  FOR_EACH (Variable, variable, kernel->variables) {
    Block *symbol = resolve(kernel, variable, runtime, device);
    if (symbol || !variable->optional) visit(context, symbol);
  }
  // On CUDA, that leaves out constants, and code that could not be read. So a kernel also gets the variables
  // of its module that the program looked up.
  FOR_EACH (LookedUpVariable, variable, looked_up) {
    if (variable->module != kernel->facts.module && variable->module != kernel->facts.alias) continue;
    Block *symbol = block_at(NULL, variable->address);
    if (symbol && symbol_in(symbol) && symbol->base.facts.device == device &&
        !names_variable_at(kernel, variable->address))
      visit(context, symbol);
  }
}

void kernels_note_function(u64 function, u64 module, bool is_library) {
  map_put(&module_of_function, function, module);
  map_put(&is_in_library, function, is_library);
}

void kernels_note_variable(u64 module, u64 address) {
  FOR_EACH (LookedUpVariable, variable, looked_up) {
    if (variable->address != address) continue;
    variable->module = module;  // The old one may have gone with its context.
    return;
  }
  *APPEND(looked_up, LookedUpVariable) = (LookedUpVariable){module, address};
}

void kernels_forget_module(u64 module) {
  for (size_t i = 0; i < kernel_by_key.capacity; i++) {
    const Kernel *kernel = (const Kernel *)kernel_by_key.entries[i].value;
    bool home_unknown = kernel && !kernel->hip_module && !kernel->facts.module && !kernel->image;
    if (kernel && (home_unknown || module == kernel->hip_module || module == kernel->facts.module ||
                   module == kernel->facts.alias))
      kernel_by_key.entries[i].value = 0;
  }
  for (size_t i = 0; i < module_of_function.capacity; i++)
    if (module_of_function.entries[i].value == module) module_of_function.entries[i].value = 0;
  size_t kept = 0;
  FOR_EACH (LookedUpVariable, variable, looked_up)
    if (variable->module != module) ITEMS(looked_up, LookedUpVariable)[kept++] = *variable;
  looked_up.size = kept * sizeof(LookedUpVariable);
}

void kernels_forget_handles(void) {
  map_clear(&kernel_by_key, NULL);
  map_clear(&module_of_function, NULL);
  map_clear(&is_in_library, NULL);
}

void kernels_reset(void) {
  kernels_forget_handles();
  map_clear(&architecture_of_device, NULL);
  looked_up.size = 0;
  buffer_free(&launch_counts);
}

void kernels_free_all(void) {
  FOR_EACH (Kernel *, kernel, all_kernels) free_kernel(*kernel);
  buffer_free(&all_kernels);
}
