// The virtual memory API, for the programs that map memory in passing.
#pragma once

#include "program.h"

// Puts fresh device memory at a place in a reservation.
inline void map_more(void *place, size_t bytes) {
  struct {  // HIP 6 reordered the hipMemAllocationProp of these headers.
    hipMemAllocationType type = hipMemAllocationTypePinned;
    hipMemAllocationHandleType handle_type = hipMemHandleTypeNone;
    hipMemLocation location{hipMemLocationTypeDevice, 0};
    void *unused[2] = {};
  } properties;
  hipMemGenericAllocationHandle_t handle;
  hipMemAccessDesc access = {properties.location, hipMemAccessFlagsProtReadWrite};
  HIP(hipMemCreate(&handle, bytes, (hipMemAllocationProp *)&properties, 0));
  HIP(hipMemMap(place, bytes, 0, handle, 0));
  HIP(hipMemSetAccess(place, bytes, &access, 1));
}
