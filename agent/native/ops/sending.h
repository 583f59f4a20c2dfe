// Sends an op's rows. Needs the lock.
#pragma once

#include "capture/op.h"

// Sends the op as its call is entered, so that the run shows it even if the process dies inside the call.
void op_announce_allocations(const Op *op);  // Their rows must come before the first that names them.
void op_send_in_flight(const Op *op);
void op_pack(const Op *op);  // Leaves its rows, as far as they are known, in the outbox.
void op_finish(Op *op);      // Sends its final rows, and frees it.
