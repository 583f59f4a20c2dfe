// A graph reads ordinary host memory when the node runs, but a plain copy reads it when it is queued, and the
// work before it may have yet to write it.
#pragma once

#include "graphs/nodes.h"
#include "ops/transfers.h"

// Makes the node's copy safe to queue. That may change the transfer's source, and give the call a gap. Not
// with the lock.
void pageable_prepare_source(Call *call, Node *node, Transfer *transfer);
