// The ROCTx ranges that are open.
#pragma once

#include "base/buffer.h"

void markers_write(Buffer *text);  // Needs the lock.
