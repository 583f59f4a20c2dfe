#include "memory/pointers.h"

#include "base/system.h"
#include "wire/session.h"

enum { MAX_POINTERS_PER_BLOCK = 1 << 20, SCAN_WORDS = 512 };
static const u64 UNKNOWN_NEIGHBOURHOOD = 1ULL << 37;

const Pointer *pointers_within(const Allocation *block, u64 address, u64 size, size_t *count) {
  size_t first = count_below(&block->pointers, sizeof(Pointer), address);
  *count = count_below(&block->pointers, sizeof(Pointer), address + size) - first;
  return *count ? ITEMS(block->pointers, Pointer) + first : NULL;
}

static void replace(Allocation *block, u64 address, u64 size, const Buffer *found) {
  size_t first = count_below(&block->pointers, sizeof(Pointer), address), count;
  pointers_within(block, address, size, &count);
  buffer_splice(&block->pointers, first * sizeof(Pointer), count * sizeof(Pointer), found->bytes,
                found->size);
}

void pointers_forget(Allocation *block, u64 address, u64 size) {
  if (block->pointers.size) replace(block, address, size, &(Buffer){0});
}

void pointers_copy(Allocation *to, u64 address, const Allocation *from, u64 source, u64 size) {
  size_t count;
  const Pointer *pointers = pointers_within(from, source, size, &count);
  Buffer moved = {0};
  for (size_t i = 0; i < count; i++)
    *APPEND(moved, Pointer) = (Pointer){pointers[i].place - source + address, pointers[i].target};
  replace(to, address, size, &moved);
  buffer_free(&moved);
}

// Branch-free on 32-bit halves, so that the compiler vectorises it.
static bool any_word_between(const char *words, size_t count, u64 lowest, u64 highest) {
  uint32_t low = lowest >> 32, span = (highest >> 32) - low, hit = 0;
  for (size_t i = 0; i < count; i++) hit |= (uint32_t)(word_at(words + 8 * i) >> 32) - low <= span;
  return hit;
}

bool pointers_note(Runtime *runtime, Allocation *block, u64 address, const char *bytes, u64 size) {
  u64 lowest, highest;
  memory_bounds(&lowest, &highest);
  if (session_attached) {  // Blocks that no op has named yet lie near those that one has.
    lowest -= least(lowest, UNKNOWN_NEIGHBOURHOOD);
    highest += UNKNOWN_NEIGHBOURHOOD;
  }
  lowest = most(lowest, 1ULL << 32);  // Below this, integers would pass for pointers.
  Buffer found = {0};
  bool any = false;
  for (u64 start = -address % 8; start + 8 <= size && lowest < highest; start += 8 * SCAN_WORDS) {
    size_t count = least(SCAN_WORDS, (size - start) / 8);
    if (!any_word_between(bytes + start, count, lowest, highest)) continue;
    for (u64 at = start; at < start + 8 * count; at += 8) {
      u64 word = word_at(bytes + at);
      if (word < lowest || word >= highest) continue;
      const Allocation *target = memory_block_at(session_attached ? runtime : NULL, word);
      if (!target) continue;
      any = true;
      if (COUNT(found, Pointer) + COUNT(block->pointers, Pointer) < MAX_POINTERS_PER_BLOCK)
        *APPEND(found, Pointer) = (Pointer){address + at, word};
      else
        block->pointers_dropped |= target != block;
    }
  }
  replace(block, address, size, &found);
  buffer_free(&found);
  return any;
}

void pointers_follow_copy(const Op *op) {
  static char bytes[CHUNK_BYTES];
  if (COUNT(op->operands, Operand) != 2) return;
  const Operand *dst = ITEMS(op->operands, Operand), *src = dst + 1;
  if (!dst->block || !dst->wanted[AFTER] || dst->size != src->size) return;
  if (src->block && !src->block->facts.host_address)
    return pointers_copy(dst->block, dst->address, src->block, src->address, src->size);
  if (src->block && src->block->facts.kind == MEMORY_MANAGED) return;  // Reading would move its pages.
  for (u64 done = 0, size; done < src->size; done += size) {
    size = least(src->size - done, sizeof bytes);
    if (read_safely(bytes, src->address + done, size))
      pointers_note(op->runtime, dst->block, dst->address + done, bytes, size);
  }
}
