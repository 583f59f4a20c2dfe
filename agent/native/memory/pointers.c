#include "memory/pointers.h"

#include "memory/blocks.h"
#include "wire/session.h"

enum { MAX_POINTERS_PER_BLOCK = 1 << 20, SCAN_WORDS = 512 };
// After an attach, blocks that no op has named yet are unknown, but lie near those that one has. The runtime
// is asked about words within this distance of them.
static const u64 UNKNOWN_NEIGHBOURHOOD = 1ULL << 37;

const Pointer *pointers_within(const Block *block, u64 address, u64 size, size_t *count) {
  size_t first = count_below(&block->pointers, sizeof(Pointer), address);
  *count = count_below(&block->pointers, sizeof(Pointer), address + size) - first;
  return *count ? ITEMS(block->pointers, Pointer) + first : NULL;
}

static void replace(Block *block, u64 address, u64 size, const Buffer *found) {
  size_t first = count_below(&block->pointers, sizeof(Pointer), address), count;
  pointers_within(block, address, size, &count);
  buffer_splice(&block->pointers, first * sizeof(Pointer), count * sizeof(Pointer), found->bytes,
                found->size);
}

void pointers_forget(Block *block, u64 address, u64 size) {
  if (block->pointers.size) replace(block, address, size, &(Buffer){0});
}

void pointers_copy(Block *to, u64 address, const Block *from, u64 source, u64 size) {
  size_t count;
  const Pointer *pointers = pointers_within(from, source, size, &count);
  Buffer moved = {0};
  for (size_t i = 0; i < count; i++)
    *APPEND(moved, Pointer) = (Pointer){pointers[i].place - source + address, pointers[i].target};
  replace(to, address, size, &moved);
  buffer_free(&moved);
}

// A quick test that may say yes wrongly. It takes only upper halves and no branch, so it vectorises.
static bool any_word_between(const char *words, size_t count, u64 lowest, u64 highest) {
  uint32_t low = lowest >> 32, span = (highest >> 32) - low, hit = 0;
  for (size_t i = 0; i < count; i++) hit |= (uint32_t)(word_at(words + 8 * i) >> 32) - low <= span;
  return hit;
}

bool pointers_note(Runtime *runtime, Block *block, u64 address, const char *bytes, u64 size) {
  u64 lowest, highest;
  blocks_bounds(&lowest, &highest);
  if (session_attached) {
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
      const Block *target = block_at(session_attached ? runtime : NULL, word);
      if (!target) continue;
      any = true;
      if (COUNT(found, Pointer) + COUNT(block->pointers, Pointer) < MAX_POINTERS_PER_BLOCK)
        *APPEND(found, Pointer) = (Pointer){address + at, word};
      else
        block->pointers_dropped |= target != block;  // A pointer into itself hides no other memory.
    }
  }
  replace(block, address, size, &found);
  buffer_free(&found);
  return any;
}
