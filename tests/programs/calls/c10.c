// The function of PyTorch's libc10 to which its allocator reports each block. It only counts.
static volatile long in_use, reports;

void report_memory(void *block, long size) __asm__("_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE");
void report_memory(void *block, long size) {
  if (block) in_use += size;
  reports++;
}
