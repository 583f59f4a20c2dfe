// Spares queued ops the digests of large operands, and remembers what that leaves to verify. Needs the lock.
//
// An input that a kernel only reads is *trusted*: it gets the digest that its writer left, with no pass over
// it. A huge tensor that small launches update, such as a server's cache, is *deferred*: it gets no digest.
// Either way its region is owed a *sweep*, which is one digest. That is made before anything else may write
// the region or free it, after a number of uses, and at the end. So a stray write is found late, not lost.
//
// A library's large workspace is *omitted*. Nothing compares it, so it is owed nothing.
#pragma once

#include "capture/op.h"

// Before its digests are queued. Takes the spared ones out of `wanted`, and adds the sweeps that are due.
void trust_plan(Op *op);
void trust_remember(Op *op);  // Once the digests after it are queued.
void trust_conclude(Op *op);  // Once they have landed, or never will. Every op with a plan needs it.

// For an op that has no plan: whatever it may write can no longer be swept.
void trust_give_up(const Op *op);

// For memory that is about to go. The first gives a workspace that owes a sweep there, or NULL. The second
// says whether all ops that used its regions have ended. The third adds their sweeps to an op.
Workspace *trust_owed_by(u64 address, u64 size);
bool trust_is_quiet(u64 address, u64 size);
void trust_call_in(Op *op, u64 address, u64 size);
void trust_drop(const Workspace *workspace, u64 address, u64 size);  // Unswept. NULL stands for any.

void trust_close(void);  // As the process exits, without the lock. Nothing more is spared.
void trust_reset(void);
