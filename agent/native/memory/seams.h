// Where one mapping of virtual memory meets the next. Adjacent fresh mappings count as one block, since a
// tensor may span them, but a copy or memset of ours must not cross the seam between two. Needs the lock.
#pragma once

#include "base/base.h"

void seams_add(u64 address, bool starts_reservation);
bool seam_starts_reservation(u64 address);  // No block runs on across such a seam.
u64 seam_after(u64 address);                // UINT64_MAX if there is none.
void seams_forget(void);
