// Tells the recorder of memory that ops may use unseen. It makes a note of each kind. Needs the lock.
#pragma once

#include "base/base.h"
#include "base/schema.h"

// Whether it has yet to be told in this session. If not, there is no need to look for that kind.
bool blind_spot_is_new(BlindSpot spot);
void blind_spot_report(BlindSpot spot, const char *kernel_symbol);  // The symbol may be NULL.
