// Stream capture: while it is open, a call in that stream adds a node to a graph and does not run.
#pragma once

#include "ops/call.h"

void capturing_note_begin(void);
void capturing_note_end(void);
void capturing_reset(void);
bool any_capture_is_open(void);

bool stream_is_capturing(const Call *call);
// The same, for a call whose memory we would look at. Our own work in the null stream would invalidate a
// capture that is open in another, so such a call gets GAP_CAPTURE_OPEN, and runs unobserved.
bool work_is_captured(Call *call);

// Makes a call whose stream is capturing, and notes what its node will not tell. Not with the lock.
u64 capturing_add_node(Call *call, OpKind kind);
