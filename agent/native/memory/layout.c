#include "memory/layout.h"

#include "ops/ops.h"

Allocation *allocation_create(const MemoryFacts *facts, bool older_than_recording) {
  Allocation *allocation = allocate_zeroed(sizeof *allocation);
  allocation->facts = *facts;
  allocation->born = ops_so_far();
  allocation->older_than_recording = older_than_recording;
  allocation->shared = facts->kind == MEMORY_IMPORTED;
  return allocation;
}

size_t layout_first_ending_after(const Layout *layout, u64 address) {
  size_t low = 0, high = COUNT(*layout, Allocation *);
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (end_of(ENTRY(*layout, middle)) > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

Allocation *layout_first_in(const Layout *layout, u64 address, u64 size) {
  size_t index = layout_first_ending_after(layout, address);
  if (index == COUNT(*layout, Allocation *)) return NULL;
  return ENTRY(*layout, index)->facts.address < address + size ? ENTRY(*layout, index) : NULL;
}

void layout_replace(Layout *layout, u64 address, u64 size, Allocation *fresh) {
  size_t first = layout_first_ending_after(layout, address), last = first;
  for (; last < COUNT(*layout, Allocation *) && ENTRY(*layout, last)->facts.address < address + size;
       last++) {
    Allocation *old = ENTRY(*layout, last);
    old->removed = true;
    memory_retain(old);
    memory_release(old);
  }
  buffer_splice(layout, first * sizeof fresh, (last - first) * sizeof fresh, &fresh,
                fresh ? sizeof fresh : 0);
}
