#include "code/variables.h"

#include "code/registry.h"
#include "memory/blocks.h"
#include "runtime/guard.h"

static Block *managed_variable(Runtime *runtime, u64 host_address) {
  Block *block = block_at(runtime, word_at((const void *)host_address));
  if (block) block_set_name(block, registry_name_of(host_address));
  return block;
}

void variables_note_managed(Runtime *runtime) {
  for (u64 variable; (variable = registry_take_managed());) managed_variable(runtime, variable);
}

Block *variable_block(Runtime *runtime, u64 host_address, int device, const char *name) {
  if (registry_is_managed(host_address)) return managed_variable(runtime, host_address);
  u64 address = 0, size = 0;
  if (ASK(runtime, SYMBOL_ADDRESS, AT(address), host_address) ||
      ASK(runtime, SYMBOL_SIZE, AT(size), host_address) || !size)
    return NULL;
  return blocks_add_symbol(address, size, device, name ? name : registry_name_of(host_address), 0);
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
