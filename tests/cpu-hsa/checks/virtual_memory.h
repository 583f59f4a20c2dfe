// The steps of the virtual memory API, for HIP 6.
#pragma once

#include "check.h"

// HIP 6 reordered the hipMemAllocationProp of these headers.
struct DeviceMemoryProperties {
  hipMemAllocationType type = hipMemAllocationTypePinned;
  hipMemAllocationHandleType handle_type = hipMemHandleTypeNone;
  hipMemLocation location{hipMemLocationTypeDevice, 0};
  void *unused[2] = {};
};

// Reserves one range and backs it with `count` blocks. Their handles are released while they are mapped.
inline void *map_blocks(int count, size_t block_size, bool last_first = false,
                        void (*before_mapping)(hipMemGenericAllocationHandle_t) = nullptr) {
  DeviceMemoryProperties properties;
  hipMemAccessDesc access{properties.location, hipMemAccessFlagsProtReadWrite};
  void *start;
  HIP(hipMemAddressReserve(&start, 2 * count * block_size, 0, nullptr, 0));
  for (int i = 0; i < count; ++i) {
    hipMemGenericAllocationHandle_t handle;
    char *block = (char *)start + (last_first ? count - 1 - i : i) * block_size;
    HIP(hipMemCreate(&handle, block_size, (hipMemAllocationProp *)&properties, 0));
    if (before_mapping) before_mapping(handle);
    HIP(hipMemMap(block, block_size, 0, handle, 0));
    HIP(hipMemSetAccess(block, block_size, &access, 1));
    HIP(hipMemRelease(handle));
  }
  return start;
}

inline void unmap_blocks(void *start, int count, size_t block_size) {
  for (int i = 0; i < count; ++i) HIP(hipMemUnmap((char *)start + i * block_size, block_size));
  HIP(hipMemAddressFree(start, 2 * count * block_size));
}
