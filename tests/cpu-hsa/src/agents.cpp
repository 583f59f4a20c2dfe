// The system, its agents, and what they say about themselves.
#include <hsa/hsa_ext_image.h>

#include <array>

#include "memory.h"

namespace {

constexpr uint32_t kComputeUnits = 8, kImageSide = 16384;
constexpr uint64_t kTicksPerSecond = 1'000'000'000;

// Attributes newer than the ROCm 5.2 headers.
enum {
  kAgentMemoryAvailable = 0xA015,
  kAgentTimestampFrequency = 0xA016,
  kAgentSdmaEngines = 0xA10A,
  kAgentChiplets = 0xA111,
  kAgentMemoryProperties = 0xA114,
  kAgentMostScratch = 0xA116,
  kAgentScratchLimit = 0xA117,
  kSystemVirtualMemoryApi = 0x205,
};

std::string target_id() {
  const char *isa = getenv("CPU_HSA_ISA");
  return isa && *isa ? isa : "gfx906";
}
std::string processor() { return target_id().substr(0, target_id().find(':')); }
uint32_t wave_size() { return processor().size() > strlen("gfx906") ? 32 : 64; }

hsa_status_t answer_text(void *out, const std::string &text, size_t capacity) {
  snprintf(static_cast<char *>(out), capacity, "%s", text.c_str());
  return HSA_STATUS_SUCCESS;
}

}  // namespace

hsa_status_t hsa_init() { return HSA_STATUS_SUCCESS; }

hsa_status_t hsa_status_string(hsa_status_t status, const char **text) {
  static thread_local char buffer[32];
  snprintf(buffer, sizeof buffer, "HSA status 0x%x", status);
  *text = buffer;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void *out) {
  switch (int(attribute)) {
    case HSA_SYSTEM_INFO_TIMESTAMP: return answer<uint64_t>(out, now_ns());
    case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: return answer<uint64_t>(out, kTicksPerSecond);
    case HSA_AMD_SYSTEM_INFO_SVM_SUPPORTED: return answer<bool>(out, false);
    case HSA_AMD_SYSTEM_INFO_SVM_ACCESSIBLE_BY_DEFAULT:
      return answer<bool>(out, env_number("CPU_HSA_UNIFIED", 0));
    case kSystemVirtualMemoryApi: return answer<bool>(out, true);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_system_extension_supported(uint16_t, uint16_t, uint16_t, bool *out) {
  return answer<bool>(out, false);
}
hsa_status_t hsa_agent_extension_supported(uint16_t, hsa_agent_t, uint16_t, uint16_t, bool *out) {
  return answer<bool>(out, false);
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void *), void *data) {
  uint64_t gpus = env_number("CPU_HSA_GPUS", 1);
  if (gpus > kMaxGpus) fatal("CPU_HSA_GPUS must be at most " + std::to_string(kMaxGpus));
  for (uint64_t agent = kCpuAgent; agent < kFirstGpuAgent + gpus; ++agent)
    if (hsa_status_t status = visit({agent}, data)) return status;
  return HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void *out) {
  switch (int(attribute)) {
    case HSA_AGENT_INFO_NAME: return answer_text(out, is_gpu(agent) ? processor() : "CPU", 64);
    case HSA_AMD_AGENT_INFO_PRODUCT_NAME: return answer_text(out, "cpu-hsa", 64);
    case HSA_AMD_AGENT_INFO_UUID:
      return answer_text(out, "GPU-000000000000000" + std::to_string(agent.handle), 21);
    case HSA_AGENT_INFO_DEVICE:
      return answer<uint32_t>(out, is_gpu(agent) ? HSA_DEVICE_TYPE_GPU : HSA_DEVICE_TYPE_CPU);
    case HSA_AGENT_INFO_PROFILE:
      return answer<uint32_t>(out, is_gpu(agent) ? HSA_PROFILE_BASE : HSA_PROFILE_FULL);
    case HSA_AGENT_INFO_VERSION_MAJOR:
    case HSA_AGENT_INFO_VERSION_MINOR: return answer<uint16_t>(out, 1);
    case HSA_AGENT_INFO_WAVEFRONT_SIZE: return answer<uint32_t>(out, wave_size());
    case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: return answer<uint32_t>(out, 1024);
    case HSA_AGENT_INFO_WORKGROUP_MAX_DIM: return answer<std::array<uint16_t, 3>>(out, {1024, 1024, 1024});
    case HSA_AGENT_INFO_QUEUE_MAX_SIZE: return answer<uint32_t>(out, 1 << 17);
    case HSA_AGENT_INFO_CACHE_SIZE: return answer<std::array<uint32_t, 4>>(out, {16 << 10, 4 << 20, 0, 0});
    // Images cannot be created, but hipMallocPitch fails on an agent that does not claim them.
    case HSA_AGENT_INFO_EXTENSIONS: return answer<std::array<uint8_t, 128>>(out, {1 << HSA_EXTENSION_IMAGES});
    case HSA_EXT_AGENT_INFO_MAX_SAMPLER_HANDLERS:
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RD_HANDLES:
    case HSA_EXT_AGENT_INFO_MAX_IMAGE_RORW_HANDLES: return answer<uint32_t>(out, 16);
    case HSA_EXT_AGENT_INFO_IMAGE_ARRAY_MAX_LAYERS:
    case HSA_EXT_AGENT_INFO_IMAGE_1D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DA_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_1DB_MAX_ELEMENTS: return answer<uint32_t>(out, kImageSide);
    case HSA_EXT_AGENT_INFO_IMAGE_2D_MAX_ELEMENTS:
    case HSA_EXT_AGENT_INFO_IMAGE_2DA_MAX_ELEMENTS:
      return answer<std::array<uint32_t, 2>>(out, {kImageSide, kImageSide});
    case HSA_EXT_AGENT_INFO_IMAGE_3D_MAX_ELEMENTS:
      return answer<std::array<uint32_t, 3>>(out, {kImageSide, kImageSide, kImageSide});
    case HSA_AGENT_INFO_NODE:
    case HSA_AMD_AGENT_INFO_DRIVER_NODE_ID: return answer<uint32_t>(out, agent.handle - kCpuAgent);
    case HSA_AMD_AGENT_INFO_BDFID: return answer<uint32_t>(out, agent.handle << 8);
    case HSA_AMD_AGENT_INFO_CHIP_ID:
    case HSA_AMD_AGENT_INFO_DOMAIN:
    case HSA_AMD_AGENT_INFO_ASIC_REVISION: return answer<uint32_t>(out, 0);
    case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
    case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT: return answer<uint32_t>(out, kComputeUnits);
    case HSA_AMD_AGENT_INFO_CACHELINE_SIZE: return answer<uint32_t>(out, 64);
    case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY:
    case HSA_AMD_AGENT_INFO_MEMORY_MAX_FREQUENCY: return answer<uint32_t>(out, 1000);
    case HSA_AMD_AGENT_INFO_MEMORY_WIDTH: return answer<uint32_t>(out, 256);
    case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: return answer<uint32_t>(out, 40);
    case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU: return answer<uint32_t>(out, 4);
    case HSA_AMD_AGENT_INFO_HDP_FLUSH: return answer<hsa_amd_hdp_flush_t>(out, {});
    case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES: return answer<bool>(out, true);
    case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS: return answer<bool>(out, false);
    case kAgentMemoryAvailable: return answer<uint64_t>(out, free_device_bytes(agent));
    case kAgentTimestampFrequency: return answer<uint64_t>(out, kTicksPerSecond);
    case kAgentSdmaEngines: return answer<uint32_t>(out, 2);
    case kAgentChiplets: return answer<uint32_t>(out, 1);
    case kAgentMostScratch:
    case kAgentScratchLimit: return answer<uint64_t>(out, 1 << 30);
    case kAgentMemoryProperties: return answer<uint64_t>(out, 0);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void *), void *data) {
  return is_gpu(agent) ? visit({agent.handle}, data) : HSA_STATUS_SUCCESS;
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void *out) {
  const char *other = isa.handle == kFirstGpuAgent ? nullptr : getenv("CPU_HSA_OTHER_ISA");
  std::string name = "amdgcn-amd-amdhsa--" + (other ? other : target_id());
  switch (attribute) {
    case HSA_ISA_INFO_NAME_LENGTH: return answer<uint32_t>(out, name.size() + 1);
    case HSA_ISA_INFO_NAME: return answer_text(out, name, name.size() + 1);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}
