// The virtual memory API, for the programs that map memory in passing.
#pragma once

#include "../cpu-hsa/checks/virtual_memory.h"
#include "program.h"

// Puts fresh device memory at a place in a reservation.
inline void map_more(void *place, size_t bytes) {
  DeviceMemoryProperties properties;
  hipMemGenericAllocationHandle_t handle;
  hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  HIP(hipMemCreate(&handle, bytes, (hipMemAllocationProp *)&properties, 0));
  HIP(hipMemMap(place, bytes, 0, handle, 0));
  HIP(hipMemSetAccess(place, bytes, &access, 1));
}
