// Allocations sorted by address, none overlapping another. Needs the lock.
#pragma once

#include "memory/memory.h"

typedef Buffer Layout;  // Of Allocation*.

#define ENTRY(layout, index) ITEMS(layout, Allocation *)[index]

Allocation *allocation_create(const MemoryFacts *facts, bool older_than_recording);
size_t layout_first_ending_after(const Layout *layout, u64 address);
Allocation *layout_first_in(const Layout *layout, u64 address, u64 size);
// Takes out whatever overlaps the range, and puts `fresh` there unless it is NULL.
void layout_replace(Layout *layout, u64 address, u64 size, Allocation *fresh);
