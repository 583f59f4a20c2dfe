#include "code/variables.h"

#include "base/heap.h"
#include "code/loader.h"
#include "code/registry.h"
#include "memory/blocks.h"
#include "runtime/guard.h"
#include "runtime/helpers.h"
#include "wire/channel.h"

static u64 unloads_seen;

static bool is_unloaded_variable(Runtime *runtime, Block *block) {
  if (block->registration) return !registry_binary_of(block->registration);
  // The binary may be older than an attach, or only a pointer may have led to its variable.
  MemoryKind kind = block->base.facts.kind;
  bool found_by_pointer = block->base.older_than_recording &&
                          (kind == MEMORY_DEVICE || kind == MEMORY_PINNED || kind == MEMORY_MANAGED);
  bool may_be_variable = found_by_pointer || (symbol_in(block) && !symbol_in(block)->module);
  return may_be_variable && block_is_unconfirmed(runtime, block);
}

// HIP frees a binary's variables as it unregisters, where we cannot take the lock. So their blocks go later.
static void forget_unloaded(Runtime *runtime) {
  if (unloads_seen == registry_unloads() || !runtime->platform->on_hsa) return;
  unloads_seen = registry_unloads();
  blocks_remove_if(runtime, is_unloaded_variable);
}

// HIP 7 takes the variable for plain host memory until the first launch, which may be our digest kernel's. It
// may never take up one that was registered after that, so the GPU is not to read such a one.
static Block *managed_variable(Runtime *runtime, u64 host_address) {
  u64 address = word_at((const void *)host_address);
  Block *block = block_at(runtime, address);
  if (!block && address) {
    u64 size = registry_managed_size(host_address), on_device = channel->launches ? 0 : address;
    int device = runtime_current_device(runtime);
    block = blocks_add(&(MemoryFacts){address, size, address, on_device, MEMORY_MANAGED, device}, true);
  }
  if (!block) return NULL;
  block_set_name(block, registry_name_of(host_address));
  block->registration = registry_registration_of(host_address);
  return block;
}

void variables_update(Runtime *runtime) {
  forget_unloaded(runtime);
  for (u64 variable; (variable = registry_take_managed());) managed_variable(runtime, variable);
}

Block *variable_block(Runtime *runtime, u64 host_address, int device, const char *name) {
  forget_unloaded(runtime);
  if (registry_managed_size(host_address)) return managed_variable(runtime, host_address);
  u64 address = 0, size = 0, registration = registry_registration_of(host_address);
  loader_begin_call();
  if (ASK(runtime, SYMBOL_ADDRESS, AT(address), host_address)) return NULL;
  loader_end_call(registration);
  if (ASK(runtime, SYMBOL_SIZE, AT(size), host_address) || !size) return NULL;
  Block *symbol = blocks_add_symbol(address, size, device, name ? name : registry_name_of(host_address), 0);
  symbol->registration = registration;
  return symbol;
}

// HIP copies only from variables that it knows, and aborts if it is told of one that the code lacks.
u64 variable_registered(Runtime *runtime, u64 registration, const char *name) {
  u64 shadow = registry_variable_named(registration, name), binary = registry_binary_of(registration);
  if (shadow || !binary || !loader_has_variable(registration, name)) return shadow;
  shadow = (u64)duplicate_text(name);  // Any address that stays ours will do.
  RUN(runtime, REGISTER_VARIABLE, binary, shadow, shadow, shadow);
  registry_add_variable(binary, shadow, name);
  return shadow;
}

// CUDA gives a __managed__ variable out like any other. The host can write it at any time, with no call, so
// its last digest must not be taken for its present one.
Block *variable_in_module(Runtime *runtime, u64 address, u64 size, int device, const char *name, u64 module) {
  MemoryFacts facts = {0};
  bool managed = runtime->platform->describe_memory(runtime, address, &facts) && facts.kind == MEMORY_MANAGED;
  Block *symbol = blocks_add_symbol(address, size, device, name, module);
  symbol->shared |= managed;
  return symbol;
}
