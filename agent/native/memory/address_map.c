#include "memory/address_map.h"

size_t address_map_first_ending_after(const AddressMap *map, u64 address) {
  if (!map->size || address < ITEMS(*map, Mapped)->address) return 0;  // As most pairs of integers are.
  size_t last = count_below(map, sizeof(Mapped), least(address, UINT64_MAX - 1) + 1) - 1;
  return last + (end_of(ENTRY(*map, last)) <= address);
}

Allocation *address_map_first_in(const AddressMap *map, u64 address, u64 size) {
  size_t index = address_map_first_ending_after(map, address);
  if (index == COUNT(*map, Mapped)) return NULL;
  return ENTRY(*map, index)->facts.address < address + size ? ENTRY(*map, index) : NULL;
}

void address_map_replace(AddressMap *map, u64 address, u64 size, Allocation *fresh) {
  size_t first = address_map_first_ending_after(map, address), last = first;
  for (; last < COUNT(*map, Mapped) && ENTRY(*map, last)->facts.address < address + size; last++) {
    Allocation *old = ENTRY(*map, last);
    old->removed = true;
    allocation_retain(old);  // So that the release frees it unless it has users.
    allocation_release(old);
  }
  Mapped entry = {fresh ? fresh->facts.address : 0, fresh};
  buffer_splice(map, first * sizeof entry, (last - first) * sizeof entry, &entry, fresh ? sizeof entry : 0);
}

void address_map_grow(AddressMap *map, Allocation *allocation, u64 size) {
  if (size == allocation->facts.size) return;
  address_map_replace(map, end_of(allocation), size - allocation->facts.size, NULL);
  allocation->facts.size = size;
  allocation_changed(allocation);
}
