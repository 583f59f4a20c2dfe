// Allocations sorted by address, none overlapping another. Needs the lock.
#pragma once

#include "memory/allocation.h"

// With its address beside it, a search need not touch the allocations.
typedef struct {
  u64 address;
  Allocation *allocation;
} Mapped;

typedef Buffer AddressMap;  // Of Mapped.

#define ENTRY(map, index) ITEMS(map, Mapped)[index].allocation

size_t address_map_first_ending_after(const AddressMap *map, u64 address);
Allocation *address_map_first_in(const AddressMap *map, u64 address, u64 size);
// Takes out whatever overlaps the range, and puts `fresh` there unless it is NULL.
void address_map_replace(AddressMap *map, u64 address, u64 size, Allocation *fresh);
// Takes out whatever is in the way. The size must not be less than it was.
void address_map_grow(AddressMap *map, Allocation *allocation, u64 size);
