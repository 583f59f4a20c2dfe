// One scenario for each way to order two ops. With `bad`, the edge is missing or leads elsewhere.
#include <unistd.h>

#include <atomic>
#include <thread>

#include "common.h"

#ifdef __NVCC__
#include <cuda.h>
#else
#pragma weak hipLaunchHostFunc  // HIP 5.2 declares it, but has none.
#endif

namespace {

void write_in(hipStream_t stream) { produce<<<1, kCount, 0, stream>>>(data, 1); }
void read_in(hipStream_t stream) { consume<<<1, kCount, 0, stream>>>(result, data); }

hipStream_t blocking_stream() {
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  return stream;
}

template <void (*function)(void *)>
void call_in(hipStream_t stream, void *argument) {
  auto callback = [](hipStream_t, hipError_t, void *passed) { function(passed); };
  HIP(hipLaunchHostFunc ? hipLaunchHostFunc(stream, function, argument)
                        : hipStreamAddCallback(stream, callback, argument, 0));
}

void same_stream() {
  write_in(first);
  read_in(bad ? second : first);
}

void null_stream_waits() {
  write_in(bad ? first : blocking_stream());
  read_in(nullptr);
}

void null_stream_is_awaited() {
  hipStream_t reader = bad ? second : blocking_stream();
  write_in(nullptr);
  read_in(reader);
}

// One handle names another stream in each thread.
void per_thread() {
  write_in(hipStreamPerThread);
  if (bad)
    std::thread(read_in, hipStreamPerThread).join();
  else
    read_in(hipStreamPerThread);
}

void wait_event() {
  write_in(first);
  hipEvent_t written = recorded(first);
  if (!bad) HIP(hipStreamWaitEvent(second, written, 0));
  read_in(second);
}

// A wait is for the event's latest record at the time of the call.
void early_event() {
  hipEvent_t event = recorded(first);
  write_in(first);
  if (!bad) HIP(hipEventRecord(event, first));
  HIP(hipStreamWaitEvent(second, event, 0));
  if (bad) HIP(hipEventRecord(event, first));
  read_in(second);
}

void chain_of_events() {
  hipStream_t middle = new_stream();
  write_in(first);
  if (!bad) order(first, middle);
  order(middle, second);
  read_in(second);
}

void event_sync() {
  write_in(first);
  HIP(hipEventSynchronize(recorded(bad ? second : first)));
  read_in(second);
}

void stream_sync() {
  write_in(first);
  HIP(hipStreamSynchronize(bad ? second : first));
  read_in(second);
}

void device_sync() {
  write_in(first);
  HIP(hipSetDevice(bad ? 1 : 0));
  HIP(hipDeviceSynchronize());
  HIP(hipSetDevice(0));
  read_in(second);
}

void event_query() {
  write_in(first);
  hipEvent_t event = recorded(bad ? second : first);
  while (hipEventQuery(event) == hipErrorNotReady) usleep(100);
  read_in(second);
}

void stream_query() {
  write_in(first);
  while (hipStreamQuery(bad ? second : first) == hipErrorNotReady) usleep(100);
  read_in(second);
}

// The copy is of other memory. One between device buffers does not block the host.
void blocking_copy() {
  int *other = zeros<int>(2 * kCount), host[kCount];
  write_in(nullptr);
  HIP(bad ? hipMemcpy(other + kCount, other, kBytes, hipMemcpyDeviceToDevice)
          : hipMemcpy(host, other, kBytes, hipMemcpyDeviceToHost));
  read_in(second);
}

// Nor does hipMemset.
void memset_then_sync() {
  HIP(hipMemset(data, 1, kBytes));
  if (!bad) HIP(hipStreamSynchronize(nullptr));
  read_in(second);
}

void free_waits() {
  int *other = zeros<int>(kCount);
  write_in(first);
  if (!bad) HIP(hipFree(other));
  read_in(second);
}

void stop_event() {
  hipEvent_t stop = new_event();
#ifdef __NVCC__  // CUDA has no such launch.
  write_in(first);
  HIP(hipEventRecord(stop, first));
#else
  int base = 1;
  void *arguments[] = {&data, &base};
  HIP(hipExtLaunchKernel((void *)produce, 1, kCount, arguments, 0, first, nullptr, stop, 0));
#endif
  if (!bad) HIP(hipStreamWaitEvent(second, stop, 0));
  read_in(second);
}

// The pool orders a block's next owner after its free, in whichever stream that was.
void pool_across_streams() {
  int *freed = from_pool(first);
  produce<<<1, kCount, 0, first>>>(freed, 1);
  HIP(hipFreeAsync(freed, bad ? second : first));
  usleep(100'000);  // Another stream gets the block only once the free is done.
  int *block = from_pool(second);
  EXPECT(block == freed);
  produce<<<1, kCount, 0, second>>>(block, 2);
}

void fill_with_twos(void *host) { fill(static_cast<int *>(host), 2); }

void host_function_fills() {
  int *host = pinned();
  upload_async(data, host, first);
  call_in<fill_with_twos>(bad ? second : first, host);
  if (bad) HIP(hipStreamSynchronize(second));
  upload_async(data, host, first);
  read_in(first);
}

void raise_flag(void *flag) { *static_cast<std::atomic<bool> *>(flag) = true; }

void host_function_signals() {
  std::atomic<bool> flag = false;
  if (!bad) write_in(first);
  call_in<raise_flag>(first, &flag);
  if (bad) write_in(first);
  while (!flag) usleep(100);
  read_in(second);
}

#ifdef __NVCC__
uint64_t *new_gate() { return zeros<uint64_t>(1); }
void wait_at(uint64_t *gate) { EXPECT(!cuStreamWaitValue64(second, (CUdeviceptr)gate, 42, 0)); }
void open_in_first(uint64_t *gate) { EXPECT(!cuStreamWriteValue64(first, (CUdeviceptr)gate, 42, 0)); }
#else
uint64_t *new_gate() {
  uint64_t *gate;
  HIP(hipExtMallocWithFlags((void **)&gate, sizeof *gate, hipMallocSignalMemory));
  return gate;
}

void wait_at(uint64_t *gate) { HIP(hipStreamWaitValue64(second, gate, 42, hipStreamWaitValueEq, ~0ull)); }
void open_in_first(uint64_t *gate) { HIP(hipStreamWriteValue64(first, gate, 42, 0)); }
#endif

void write_and_open(uint64_t *gate) {
  if (!bad) write_in(first);
  open_in_first(gate);
  if (bad) write_in(first);
}

void value_then_wait() {
  uint64_t *gate = new_gate();
  write_and_open(gate);
  wait_at(gate);
  read_in(second);
}

void wait_then_value() {
  uint64_t *gate = new_gate();
  wait_at(gate);
  write_and_open(gate);
  read_in(second);
}

// The reader is launched before the writer that it follows, so a tracer cannot wait for it.
void reader_queued_first() {
  uint64_t *gate = new_gate();
  wait_at(gate);
  read_in(second);
  write_and_open(gate);
}

template <class Function>
hipGraph_t captured(Function launches) {
  hipGraph_t graph;
  HIP(hipStreamBeginCapture(first, hipStreamCaptureModeGlobal));
  launches();
  HIP(hipStreamEndCapture(first, &graph));
  return graph;
}

hipGraphExec_t instantiated(hipGraph_t graph) {
  hipGraphExec_t exec;
  HIP(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  return exec;
}

// The graph forks after the writer, or else before it.
void graph_edges() {
  int *other = zeros<int>(kCount);
  hipStream_t branch = new_stream();  // HIP 5.2 leaves it capturing, so it is of no later use.
  hipGraph_t graph = captured([=] {
    produce<<<1, kCount, 0, first>>>(other, 1);
    if (!bad) write_in(first);
    order(first, branch);
    if (bad) write_in(first);
    read_in(branch);
    order(branch, first);
    produce<<<1, kCount, 0, first>>>(other, 2);  // HIP 5.2 takes a graph with two ends for unjoined.
  });
  HIP(hipGraphLaunch(instantiated(graph), first));
}

// A graph is ordered in the stream that launches it, not in the one that captured it.
void graph_in_stream() {
  hipGraphExec_t exec = instantiated(captured([] { read_in(first); }));
  write_in(bad ? first : second);
  HIP(hipGraphLaunch(exec, second));
}

// On CUDA, launches of one instance follow each other. Those of two instances do not.
void graph_launched_twice() {
  hipGraph_t graph = captured([] { read_in(first); });
  hipGraphExec_t one = instantiated(graph), other = bad ? instantiated(graph) : one;
  HIP(hipGraphLaunch(one, first));
#ifndef __NVCC__
  if (!bad) order(first, second);
#endif
  HIP(hipGraphLaunch(other, second));
}

// Each device has a null stream of its own.
void two_devices() {
  HIP(hipSetDevice(1));
  HIP(hipDeviceEnablePeerAccess(0, 0));
  HIP(hipSetDevice(0));
  write_in(nullptr);
  hipEvent_t written = recorded(nullptr);
  HIP(hipSetDevice(1));
  if (!bad) HIP(hipStreamWaitEvent(nullptr, written, 0));
  read_in(nullptr);
  HIP(hipDeviceSynchronize());
  HIP(hipSetDevice(0));
}

// A join passes on what the thread has waited for, and no more.
void thread_join() {
  std::thread([] {
    write_in(first);
    if (!bad) HIP(hipStreamSynchronize(first));
  }).join();
  read_in(second);
}

}  // namespace

int main(int, char **argv) {
  setenv("CPU_HSA_GPUS", "2", 1);
  return run_scenarios(argv, {{"same_stream", same_stream},
                              {"null_stream_waits", null_stream_waits},
                              {"null_stream_is_awaited", null_stream_is_awaited},
                              {"per_thread", per_thread},
                              {"wait_event", wait_event},
                              {"early_event", early_event},
                              {"chain_of_events", chain_of_events},
                              {"event_sync", event_sync},
                              {"stream_sync", stream_sync},
                              {"device_sync", device_sync},
                              {"event_query", event_query},
                              {"stream_query", stream_query},
                              {"blocking_copy", blocking_copy},
                              {"memset_then_sync", memset_then_sync},
                              {"free_waits", free_waits},
                              {"stop_event", stop_event},
                              {"pool_across_streams", pool_across_streams},
                              {"host_function_fills", host_function_fills},
                              {"host_function_signals", host_function_signals},
                              {"value_then_wait", value_then_wait},
                              {"wait_then_value", wait_then_value},
                              {"reader_queued_first", reader_queued_first},
                              {"graph_edges", graph_edges},
                              {"graph_in_stream", graph_in_stream},
                              {"graph_launched_twice", graph_launched_twice},
                              {"two_devices", two_devices},
                              {"thread_join", thread_join}});
}
