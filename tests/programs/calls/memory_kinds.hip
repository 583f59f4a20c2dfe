// Kernels on each kind of memory. Unless a scenario says otherwise, it adds 5 to the integers 0 to 1023.
#include "../../cpu-hsa/checks/ipc.h"
#include "../../cpu-hsa/checks/virtual_memory.h"
#include "../entry_points.h"
#include "../scramble.h"

constexpr size_t kCount = 1024, kBytes = kCount * sizeof(int);

__device__ int counters[4];
__constant__ int increments[4] = {1, 2, 3, 4};

__global__ void count_up() { counters[threadIdx.x] += increments[threadIdx.x]; }
__global__ void beside(void *, int *values) { values[global_id()] += 5; }
__global__ void mark(char *bytes, size_t index) { bytes[index] = 7; }

void exercise(void *memory) {
  HIP(hipMemcpy(memory, sequence<int>(kCount).data(), kBytes, hipMemcpyDefault));
  add<<<4, 256>>>((int *)memory, 5);
  HIP(hipDeviceSynchronize());
}

// Prints the name of each call that allocates.
void allocators() {
  void *p;
  size_t pitch;
  hipPitchedPtr box;
  hipMemPool_t pool;
  HIP(hipDeviceGetDefaultMemPool(&pool, 0));
  hipStream_t stream = new_stream();
  auto use = [&](const char *call, hipError_t allocated, auto release) {
    HIP(allocated);
    HIP(hipDeviceSynchronize());
    exercise(p);
    HIP(release(p));
    puts(call);
  };
  auto free_async = [=](void *p) { return hipFreeAsync(p, stream); };
  use("hipMalloc", hipMalloc(&p, kBytes), hipFree);
  use("hipExtMallocWithFlags", hipExtMallocWithFlags(&p, kBytes, hipDeviceMallocFinegrained), hipFree);
  use("hipMallocPitch", hipMallocPitch(&p, &pitch, 1024, 4), hipFree);
  use("hipMemAllocPitch", hipMemAllocPitch(&p, &pitch, 1024, 4, 4), hipFree);
  HIP(hipMalloc3D(&box, {1024, 2, 2}));
  p = box.ptr;
  use("hipMalloc3D", hipSuccess, hipFree);
  use("hipMallocManaged", hipMallocManaged(&p, kBytes), hipFree);
  use("hipHostMalloc", hipHostMalloc(&p, kBytes, 0), hipHostFree);
  use("hipHostAlloc", entry_point<void **, size_t, int>("hipHostAlloc")(&p, kBytes, 0), hipHostFree);
  for (auto call : {"hipMallocHost", "hipMemAllocHost"})
    use(call, entry_point<void **, size_t>(call)(&p, kBytes), entry_point<void *>("hipFreeHost"));
  use("hipMallocAsync", hipMallocAsync(&p, kBytes, stream), free_async);
  use("hipMallocFromPoolAsync", hipMallocFromPoolAsync(&p, kBytes, pool, stream), free_async);
  if (runtime_major() < 6) return;  // See the limits of cpu-hsa.
  p = aligned_alloc(4096, kBytes);
  use("hipHostRegister", hipHostRegister(p, kBytes, hipHostRegisterMapped), hipHostUnregister);
}

// One launch spans two mapped blocks, which each hold 0 to 1023.
void virtual_memory() {
  int *values = (int *)map_blocks(2, kBytes);
  for (int block : {0, 1})
    HIP(hipMemcpy(values + block * kCount, sequence<int>(kCount).data(), kBytes, hipMemcpyHostToDevice));
  add<<<8, 256>>>(values, 5);
  HIP(hipDeviceSynchronize());
  unmap_blocks(values, 2, kBytes);
}

// One launch is given a multicast address beside an ordinary one. Link with multicast.c.
void multicast() {
  static auto add_device = entry_point<hipMemGenericAllocationHandle_t, int>("cuMulticastAddDevice");
  HIP(add_device(nullptr, 0));  // The runtime that a process turns to last is taken for its platform.
  void *everywhere = map_blocks(1, kBytes, false, [](auto handle) { HIP(add_device(handle, 0)); });
  beside<<<4, 256>>>(everywhere, upload(sequence<int>(kCount)));
  HIP(hipDeviceSynchronize());
  unmap_blocks(everywhere, 1, kBytes);
}

// The child adds 5, then the parent does.
void ipc() {
  int *values = lend_to_child(sequence<int>(kCount), [](int *borrowed) { add<<<4, 256>>>(borrowed, 5); });
  add<<<4, 256>>>(values, 5);
  EXPECT(download(values, kCount) == sequence<int>(kCount, 10));
}

// Device 0 adds 5, the data moves to device 1, and that adds 5.
void two_devices() {
  int *first = upload(sequence<int>(kCount)), current;
  add<<<4, 256>>>(first, 5);
  HIP(hipDeviceSynchronize());
  HIP(hipSetDevice(1));
  int *second = fresh<int>(kCount);
  HIP(hipMemcpyPeer(second, 1, first, 0, kBytes));
  HIP(hipDeviceSynchronize());
  add<<<4, 256>>>(second, 5);
  HIP(hipGetDevice(&current));
  EXPECT(current == 1 && download(second, kCount) == sequence<int>(kCount, 10));
}

// Two launches, with no arguments, of a kernel whose variables the host never names.
void variables() {
  count_up<<<1, 4>>>();
  count_up<<<1, 4>>>();
  HIP(hipDeviceSynchronize());
}

void interior() {
  add<<<1, 256>>>(upload(sequence<int>(kCount)) + 100, 5);
  HIP(hipDeviceSynchronize());
}

// Three launches on pinned memory. Before the second, the host writes element 9.
void outside_write() {
  int *pinned;
  HIP(hipHostMalloc(&pinned, kBytes));
  exercise(pinned);
  pinned[9] = -100;
  add<<<4, 256>>>(pinned, 5);
  add<<<4, 256>>>(pinned, 5);
  HIP(hipDeviceSynchronize());
}

// Sets one byte past the first 4 GiB.
void huge() {
  size_t limit = size_t(4) << 30;
  mark<<<1, 1>>>(fresh<char>(limit + kBytes), limit + 5);
  HIP(hipDeviceSynchronize());
}

// Prints the first bytes of memory that nothing has written.
void unwritten() {
  unsigned char *pooled;
  HIP(hipMallocAsync((void **)&pooled, kBytes, new_stream()));
  HIP(hipDeviceSynchronize());
  for (unsigned char *bytes : {fresh<unsigned char>(kBytes), pooled}) {
    for (int byte : download(bytes, 64)) printf("%02x", byte);
    puts("");
  }
}

int main(int, char **argv) {
  return run_scenario(argv, {{"allocators", allocators},
                             {"virtual_memory", virtual_memory},
                             {"multicast", multicast},
                             {"ipc", ipc},
                             {"two_devices", two_devices},
                             {"variables", variables},
                             {"interior", interior},
                             {"outside_write", outside_write},
                             {"huge", huge},
                             {"unwritten", unwritten},
                             {"bulky", [] { churn(24); }}});
}
