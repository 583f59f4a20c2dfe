#include "memory/address_map.h"

size_t address_map_first_ending_after(const AddressMap *map, u64 address) {
  size_t low = 0, high = COUNT(*map, Allocation *);
  if (!high || address < ENTRY(*map, 0)->facts.address) return 0;  // As most pairs of integers are.
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (end_of(ENTRY(*map, middle)) > address)
      high = middle;
    else
      low = middle + 1;
  }
  return low;
}

Allocation *address_map_first_in(const AddressMap *map, u64 address, u64 size) {
  size_t index = address_map_first_ending_after(map, address);
  if (index == COUNT(*map, Allocation *)) return NULL;
  return ENTRY(*map, index)->facts.address < address + size ? ENTRY(*map, index) : NULL;
}

void address_map_replace(AddressMap *map, u64 address, u64 size, Allocation *fresh) {
  size_t first = address_map_first_ending_after(map, address), last = first;
  for (; last < COUNT(*map, Allocation *) && ENTRY(*map, last)->facts.address < address + size; last++) {
    Allocation *old = ENTRY(*map, last);
    old->removed = true;
    allocation_retain(old);  // So that the release frees it unless it has users.
    allocation_release(old);
  }
  buffer_splice(map, first * sizeof fresh, (last - first) * sizeof fresh, &fresh, fresh ? sizeof fresh : 0);
}

void address_map_grow(AddressMap *map, Allocation *allocation, u64 size) {
  if (size == allocation->facts.size) return;
  address_map_replace(map, end_of(allocation), size - allocation->facts.size, NULL);
  allocation->facts.size = size;
  allocation_changed(allocation);
}
