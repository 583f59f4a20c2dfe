// Memory pools and allocations.
#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <random>

#include "protection.h"

namespace {

constexpr size_t kPage = 4096, kPoolBytes = 16ull << 30, kSharedBytes = 64 << 10;
constexpr int kPoolRecommendedGranule = 18;  // Newer than the ROCm 5.2 headers.

// A pool's handle is its owner and its kind.
enum Kind { kCoarse, kFine, kKernarg, kShared, kKinds };
hsa_amd_memory_pool_t pool_of(hsa_agent_t owner, Kind kind) { return {owner.handle * kKinds + kind}; }
hsa_agent_t owner_of(hsa_amd_memory_pool_t pool) { return {pool.handle / kKinds}; }
Kind kind_of(hsa_amd_memory_pool_t pool) { return Kind(pool.handle % kKinds); }

uint32_t flags_of(hsa_amd_memory_pool_t pool) {
  switch (kind_of(pool)) {
    case kCoarse: return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
    case kFine: return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
    case kKernarg:
      return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
    default: return 0;
  }
}

struct Allocation {
  size_t size;
  hsa_amd_memory_pool_t pool;
};
std::mutex mutex;
auto &allocations = *new std::map<char *, Allocation>;
size_t used[kFirstGpuAgent + kMaxGpus];

size_t round_to_pages(size_t size) { return (size + kPage - 1) & ~(kPage - 1); }

}  // namespace

void fill_with_garbage(char *start, size_t size) {
  static const bool wanted = env_number("CPU_HSA_GARBAGE", 0);
  if (!wanted) return;
  std::mt19937_64 random(std::random_device{}());
  std::generate_n(reinterpret_cast<uint64_t *>(start), size / sizeof(uint64_t), random);
}

uint64_t free_device_bytes(hsa_agent_t gpu) {
  std::lock_guard lock(mutex);
  return kPoolBytes - used[gpu.handle];
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void *),
                                                void *data) {
  for (Kind kind : {kCoarse, kFine, is_gpu(agent) ? kShared : kKernarg})
    if (hsa_status_t status = visit(pool_of(agent, kind), data)) return status;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t pool, hsa_amd_memory_pool_info_t attribute,
                                          void *out) {
  bool shared = kind_of(pool) == kShared;
  switch (int(attribute)) {
    case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
      return answer<uint32_t>(out, shared ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
    case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: return answer<uint32_t>(out, flags_of(pool));
    case HSA_AMD_MEMORY_POOL_INFO_SIZE: return answer<size_t>(out, shared ? kSharedBytes : kPoolBytes);
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED: return answer<bool>(out, !shared);
    case kPoolRecommendedGranule:
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE:
    case HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALIGNMENT: return answer<size_t>(out, kPage);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t pool,
                                                hsa_amd_agent_memory_pool_info_t attribute, void *out) {
  bool own = owner_of(pool).handle == agent.handle;
  switch (attribute) {
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS:  // "Never" for the CPU is how HSA says small BAR.
      return answer<uint32_t>(out, own             ? HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT
                                   : is_gpu(agent) ? HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT
                                                   : HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS: return answer<uint32_t>(out, own ? 0 : 1);
    case HSA_AMD_AGENT_MEMORY_POOL_INFO_LINK_INFO: {
      hsa_amd_memory_pool_link_info_t link{};
      link.atomic_support_32bit = link.atomic_support_64bit = true;
      link.link_type = HSA_AMD_LINK_INFO_TYPE_PCIE;
      link.numa_distance = 20;
      return answer(out, link);
    }
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

// Each allocation is its own mapping, followed by a guard page.
hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t size, uint32_t, void **out) {
  if (!size) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  std::lock_guard lock(mutex);
  size_t &owner_used = used[owner_of(pool).handle];
  if (size > kPoolBytes - owner_used) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  size = round_to_pages(size);
  auto *start = static_cast<char *>(mmap(nullptr, size + kPage, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  if (start == MAP_FAILED) return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
  mprotect(start + size, kPage, PROT_NONE);
  fill_with_garbage(start, size);
  if (is_gpu(owner_of(pool))) hide_from_host(start, size);
  allocations[start] = {size, pool};
  owner_used += size;
  *out = start;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_memory_pool_free(void *start) {
  if (!start) return HSA_STATUS_SUCCESS;
  std::lock_guard lock(mutex);
  auto entry = allocations.extract(static_cast<char *>(start));
  if (!entry) return HSA_STATUS_ERROR_INVALID_ALLOCATION;
  used[owner_of(entry.mapped().pool).handle] -= entry.mapped().size;
  forget_hidden(start, entry.mapped().size);
  munmap(start, entry.mapped().size + kPage);
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_amd_pointer_info(const void *pointer, hsa_amd_pointer_info_t *out, void *(*)(size_t),
                                  uint32_t *agent_count, hsa_agent_t **) {
  hsa_amd_pointer_info_t info{};
  info.size = std::min<size_t>(out->size, sizeof info);
  std::lock_guard lock(mutex);
  auto after = allocations.upper_bound(static_cast<char *>(const_cast<void *>(pointer)));
  if (after != allocations.begin()) {
    auto &[start, allocation] = *std::prev(after);
    if (pointer < start + allocation.size) {
      info.type = HSA_EXT_POINTER_TYPE_HSA;
      info.agentOwner = owner_of(allocation.pool);
      info.agentBaseAddress = start;
      info.hostBaseAddress = is_gpu(info.agentOwner) ? nullptr : start;
      info.sizeInBytes = allocation.size;
      info.global_flags = flags_of(allocation.pool);
    }
  }
  memcpy(out, &info, info.size);
  if (agent_count) *agent_count = 0;
  return HSA_STATUS_SUCCESS;
}

// Kernels run in this address space, so pinning and sharing have nothing to do.
hsa_status_t hsa_amd_memory_lock_to_pool(void *host, size_t, hsa_agent_t *, int, hsa_amd_memory_pool_t,
                                         uint32_t, void **device) {
  return answer<void *>(device, host);
}
hsa_status_t hsa_amd_memory_unlock(void *) { return HSA_STATUS_SUCCESS; }
hsa_status_t hsa_memory_register(void *, size_t) { return HSA_STATUS_SUCCESS; }
hsa_status_t hsa_memory_deregister(void *, size_t) { return HSA_STATUS_SUCCESS; }
hsa_status_t hsa_amd_agents_allow_access(uint32_t, const hsa_agent_t *, const uint32_t *, const void *) {
  return HSA_STATUS_SUCCESS;
}
