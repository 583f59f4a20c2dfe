#include "ops/strays.h"

#include "base/system.h"
#include "memory/blind_spots.h"
#include "memory/blocks.h"
#include "ops/pooled.h"
#include "runtime/hooks.h"

// Pairs of integers pass for addresses, so this remembers its refusals and spares each launch a system call.
static bool is_usable_host_memory(const Op *op, u64 address) {
  static u64 refused[1024];
  u64 *remembered = &refused[hash_step(0, address) % LENGTH(refused)];
  if (!(op->runtime->unified_devices >> op->device % MAX_DEVICES & 1) || *remembered == address) return false;
  if (!is_readable(address)) *remembered = address;
  return *remembered != address;
}

// NVIDIA's libraries pass const pointers to the host's scalars, which their kernels do not use.
void strays_judge_word(Op *op, const Parameter *parameter, u64 word) {
  if (parameter->size == 8 && (block_is_multicast(blocks_first_in(word, 1)) ||
                               (parameter->output && is_usable_host_memory(op, word))))
    op->gaps |= GAP_UNREADABLE;
  else if (op->runtime->unified_devices && blind_spot_is_new(BLIND_HOST_MEMORY) &&
           is_usable_host_memory(op, word))
    blind_spot_report(BLIND_HOST_MEMORY, NULL);
}

// Whether it is ordinary host memory, on which this GPU would fault. A kernel may be given such a pointer and
// not use it, as rocBLAS's handle. HSA is asked because libraries such as UCX pin memory without HIP.
static bool is_out_of_reach(const Op *op, u64 address) {
  const Hook *pointer_info = layout_named(NULL, "hsa_amd_pointer_info");
  u64 confined_devices = op->runtime->described_devices & ~op->runtime->unified_devices;
  if (!pointer_info || !(confined_devices >> op->device % MAX_DEVICES & 1) || !is_readable(address))
    return false;
  struct {
    uint32_t size, type;  // Type 0 is memory that HSA does not know.
    u64 rest[6];
  } info = {.size = sizeof info};
  return !(int)hook_forward(pointer_info, (const u64[ARGUMENT_SLOTS]){address, (u64)&info}) && !info.type;
}

// A pointer just past an operand's end is harmless: it is the end of a range. Without that operand, the
// kernel may index backwards from it.
static bool is_stray(const Op *op, const Parameter *parameter) {
  if (!parameter->pointer && !(parameter->output && parameter->size == 8)) return false;
  u64 word = word_at(op->args.bytes + parameter->offset);
  FOR_EACH (Operand, operand, op->operands)
    if (operand->held_at == parameter->offset || word - 1 - operand->address < operand->size) return false;
  return word && (block_at(NULL, word - 1) || (parameter->pointer && !is_out_of_reach(op, word)));
}

// Memory whose start some launch was given is captured there, so a write before a pointer shows in the end.
// In a pool, a sweep shows it.
void strays_look_before_pointers(const Op *op) {
  // An operator declares the tensors that it may touch, so what lies before them is of no concern.
  if (op->scope.invocation || !blind_spot_is_new(BLIND_BEFORE_POINTER)) return;
  FOR_EACH (Operand, operand, op->operands)
    operand->allocation->start_given |= operand->address == operand->allocation->facts.address;
  FOR_EACH (Operand, operand, op->operands)
    if (!operand->allocation->start_given && !pooled_is_swept(op, operand->block))
      blind_spot_report(BLIND_BEFORE_POINTER, op->kernel->facts.symbol);
}

void strays_judge_launch(Op *op) {
  FOR_EACH (Parameter, parameter, op->kernel->facts.parameters)
    if (is_stray(op, parameter)) op->gaps |= GAP_UNREADABLE;
  // A framework's own operators keep the program's data in their tensors alone.
  for (u64 spots = op->scope.built_in ? 0 : op->kernel->blind_spots; spots; spots &= spots - 1)
    blind_spot_report(__builtin_ctzll(spots), op->kernel->facts.symbol);
}
