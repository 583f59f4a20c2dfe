// Numbers sites, streams, threads and events in order of first use. Needs the lock.
#pragma once

#include "capture/op.h"
#include "ops/call.h"

u64 site_of(Op *op, const Call *call);
u64 event_id(u64 event);
void sites_forget_stream(u64 stream);
void sites_reset(void);
