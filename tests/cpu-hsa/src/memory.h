#pragma once

#include "common.h"

// Does nothing unless CPU_HSA_GARBAGE is set.
void fill_with_garbage(char *start, size_t size);

uint64_t free_device_bytes(hsa_agent_t gpu);
