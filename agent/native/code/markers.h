// The ROCTx ranges that are open.
#pragma once

#include "base/base.h"

void markers_write(Buffer *text);  // Needs the lock.
