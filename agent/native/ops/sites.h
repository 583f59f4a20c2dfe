// Numbers sites, streams, threads and events in order of first use, so that two runs agree on them although
// their handles differ. A site is what the ops of a loop have in common. Needs the lock.
#pragma once

#include "capture/op.h"
#include "ops/call.h"

u64 site_of(Op *op, const Call *call);  // Sends its row if it is new.
u64 event_id(u64 event);
void sites_forget_stream(u64 stream);
void sites_reset(void);
