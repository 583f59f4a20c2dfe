// Graphs that add amounts to 64 integers, which start as zeros. Each scenario prints the final value.
#include <sys/prctl.h>

#include <atomic>
#include <thread>

#include "../entry_points.h"

__global__ void meet(int *values, int *flags, int own) {
  atomicExch(&flags[own], 1);
  while (!atomicAdd(&flags[1 - own], 0)) __builtin_amdgcn_s_sleep(1);
  atomicAdd(values, 1);
}

// Sets its own cell to one more than the sum of its parents' cells.
__global__ void sum_parents(unsigned *cells, int own, uint64_t parents) {
  unsigned sum = 1;
  for (int i = 0; i < 64; ++i) sum += parents >> i & 1 ? cells[i] : 0;
  cells[own] = sum;
}

struct Targets {
  int *each[40];
};

__global__ void add_to_each(Targets targets) {
  for (int *target : targets.each) target[threadIdx.x] += 1;
}

namespace {

constexpr int kCount = 64;
constexpr size_t kBytes = kCount * sizeof(int);
int *values;
hipStream_t stream;

void enqueue(int amount, int *target = values, hipStream_t on = stream) {
  add<<<1, kCount, 0, on>>>(target, amount);
}

template <class Work>
hipGraph_t capture(Work work, hipStreamCaptureMode mode = hipStreamCaptureModeGlobal) {
  hipGraph_t graph;
  HIP(hipStreamBeginCapture(stream, mode));
  work();
  HIP(hipStreamEndCapture(stream, &graph));
  return graph;
}

hipGraphExec_t instantiate(hipGraph_t graph) {
  hipGraphExec_t executable;
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  return executable;
}

void replay(hipGraphExec_t executable, int times = 1) {
  while (times--) HIP(hipGraphLaunch(executable, stream));
  HIP(hipStreamSynchronize(stream));
}

hipGraph_t empty_graph() {
  hipGraph_t graph;
  HIP(hipGraphCreate(&graph, 0));
  return graph;
}

struct Addition {
  int amount;
  void *params[2] = {&values, &amount};
  hipKernelNodeParams node{dim3(kCount), nullptr, (void *)add<int>, dim3(1), params, 0};
};

hipGraphNode_t add_node(hipGraph_t graph, int amount) {
  hipGraphNode_t node;
  Addition addition{amount};
  HIP(hipGraphAddKernelNode(&node, graph, nullptr, 0, &addition.node));
  return node;
}

void order(hipGraph_t graph, std::vector<hipGraphNode_t> nodes) {
  HIP(hipGraphAddDependencies(graph, &nodes[0], &nodes[1], nodes.size() - 1));
}

void captured() {
  hipGraph_t graph = capture([] {
    enqueue(1);
    enqueue(10);
  });
  hipGraphExec_t executable = instantiate(graph);
  HIP(hipGraphDestroy(graph));
  replay(executable, 2);
  HIP(hipGraphExecDestroy(executable));
}

// The nodes are made in another order than they run in.
void by_hand() {
  hipGraph_t graph = empty_graph();
  hipGraphNode_t second = add_node(graph, 10), first = add_node(graph, 1), clear, copy;
  hipMemsetParams zero{values, 1, 1, 0, 0, kBytes};
  HIP(hipGraphAddMemsetNode(&clear, graph, nullptr, 0, &zero));
  int *result = zeros<int>(kCount);
  HIP(hipGraphAddMemcpyNode1D(&copy, graph, nullptr, 0, result, values, kBytes, hipMemcpyDeviceToDevice));
  order(graph, {clear, first, second, copy});
  replay(instantiate(graph), 2);
  values = result;
}

void updated() {
  hipGraphExec_t executable = instantiate(capture([] { enqueue(1); }));
  replay(executable);
  hipGraph_t next = capture([] { enqueue(10); });
  hipGraphNode_t culprit;
  hipGraphExecUpdateResult result;
  HIP(hipGraphExecUpdate(executable, next, &culprit, &result));
  replay(executable);
}

// A change to the executable counts. A later change to its graph does not.
void node_changed() {
  hipGraph_t graph = empty_graph();
  hipGraphNode_t node = add_node(graph, 1);
  hipGraphExec_t executable = instantiate(graph);
  replay(executable);
  Addition counted{10}, ignored{100};
  HIP(hipGraphExecKernelNodeSetParams(executable, node, &counted.node));
  replay(executable);
  HIP(hipGraphKernelNodeSetParams(node, &ignored.node));
  replay(executable);
}

void node_disabled() {
  hipGraph_t graph = empty_graph();
  hipGraphNode_t first = add_node(graph, 1), second = add_node(graph, 10);
  order(graph, {first, second});
  hipGraphExec_t executable = instantiate(graph);
  replay(executable);
  HIP(entry_point<hipGraphExec_t, hipGraphNode_t, int>("hipGraphNodeSetEnabled")(executable, first, 0));
  replay(executable);
}

void child() {
  hipGraph_t outer = empty_graph(), inner = empty_graph();
  order(inner, {add_node(inner, 10), add_node(inner, 100)});
  hipGraphNode_t nested;
  HIP(hipGraphAddChildGraphNode(&nested, outer, nullptr, 0, inner));
  order(outer, {add_node(outer, 1), nested, add_node(outer, 1000)});
  replay(instantiate(outer));
}

void host_node() {
  static int calls;
  hipGraph_t graph = empty_graph();
  hipGraphNode_t callback;
  hipHostNodeParams params{[](void *) { ++calls; }, &calls};
  HIP(hipGraphAddHostNode(&callback, graph, nullptr, 0, &params));
  order(graph, {add_node(graph, 1), callback, add_node(graph, 10)});
  replay(instantiate(graph), 2);
  EXPECT(calls == 2);
}

// A second stream joins the capture through an event.
void forked() {
  hipStream_t side = new_stream();
  hipEvent_t fork, join;
  HIP(hipEventCreate(&fork));
  HIP(hipEventCreate(&join));
  hipGraph_t graph = capture([&] {
    enqueue(1);
    HIP(hipEventRecord(fork, stream));
    HIP(hipStreamWaitEvent(side, fork, 0));
    enqueue(10, values, side);
    HIP(hipEventRecord(join, side));
    HIP(hipStreamWaitEvent(stream, join, 0));
    enqueue(100);
  });
  replay(instantiate(graph));
}

hipGraphNode_t add_single(hipGraph_t graph, void *kernel, std::vector<void *> params,
                          std::vector<hipGraphNode_t> parents = {}) {
  hipGraphNode_t node;
  hipKernelNodeParams launch{dim3(1), nullptr, kernel, dim3(1), params.data(), 0};
  HIP(hipGraphAddKernelNode(&node, graph, parents.data(), parents.size(), &launch));
  return node;
}

void branches_that_meet() {
  int *flags = zeros<int>(2);
  hipGraph_t graph = empty_graph();
  for (int own : {0, 1}) add_single(graph, (void *)meet, {&values, &flags, &own});
  replay(instantiate(graph));
}

// Up to 64 nodes with irregular edges. Every seventh is empty.
void tangle_of(int count, int roots, unsigned density) {
  unsigned *cells = zeros<unsigned>(64);
  hipGraph_t graph = empty_graph();
  std::vector<hipGraphNode_t> nodes(64);
  std::vector<uint64_t> stands_for(64);
  std::vector<unsigned> expected(64);
  for (int own = 0; own < count; ++own) {
    std::vector<hipGraphNode_t> parents;
    uint64_t read = 0;
    for (int i = 0; own >= roots && i < own; ++i)
      if ((own * 64 + i) * 2654435761u % 10007 < density) parents.push_back(nodes[i]), read |= stands_for[i];
    if (own % 7 == 6) {
      HIP(hipGraphAddEmptyNode(&nodes[own], graph, parents.data(), parents.size()));
      stands_for[own] = read;
      continue;
    }
    nodes[own] = add_single(graph, (void *)sum_parents, {&cells, &own, &read}, parents);
    stands_for[own] = 1ull << own;
    expected[own] = 1;
    for (int i = 0; i < own; ++i) expected[own] += read >> i & 1 ? expected[i] : 0;
  }
  hipGraphExec_t executable = instantiate(graph);
  for (int round = 0; round < 3; ++round) {
    HIP(hipMemsetAsync(cells, 0, 64 * sizeof *cells, stream));
    replay(executable);
    EXPECT(download(cells, 64) == expected);
  }
}

void tangle() { tangle_of(64, 20, 700); }  // Wider than the tracer has streams.
void narrow_tangle() { tangle_of(20, 3, 2500); }

// More operands than one part of a job holds, and more thread blocks than a digest node's grid has.
void many_operands() {
  Targets targets;
  for (int i = 0; i < 40; ++i)
    targets.each[i] = i == 0 ? values : zeros<int>(i % 13 ? kCount + i : 100'000 + i);
  replay(instantiate(capture([&] {
           enqueue(10);
           add_to_each<<<1, kCount, 0, stream>>>(targets);
         })),
         2);
}

// Each graph is destroyed as soon as it is launched, and the next has other memory.
void short_lived() {
  for (int round = 0; round < 4; ++round) {
    int *target = round % 2 ? values : zeros<int>(2 * kCount);
    hipGraph_t graph = capture([&] { enqueue(1 + round, target); });
    hipGraphExec_t executable = instantiate(graph);
    HIP(hipGraphLaunch(executable, stream));
    if (round == 1) HIP(hipStreamSynchronize(stream));
    HIP(hipGraphExecDestroy(executable));
    HIP(hipGraphDestroy(graph));
  }
  HIP(hipStreamSynchronize(stream));
}

// A library such as RCCL waits for such an object to be released. The pauses are for a tracer to come and go.
void user_object() {
  static std::atomic<bool> released;
  auto pause = [] {
    puts("paused");
    fflush(stdout);
    getchar();
  };
  prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
  enqueue(0);
  HIP(hipStreamSynchronize(stream));
  pause();
  hipGraph_t graph = capture([] { enqueue(1); });
  void *object;
  void (*release)(void *) = [](void *) { released = true; };
  HIP((entry_point<void **, void *, void (*)(void *), int, int>("hipUserObjectCreate")(&object, &released,
                                                                                       release, 1, 1)));
  HIP((entry_point<hipGraph_t, void *, int, int>("hipGraphRetainUserObject")(graph, object, 1, 1)));
  hipGraphExec_t executable = instantiate(graph);
  replay(executable);
  pause();
  HIP(hipGraphDestroy(graph));
  HIP(hipGraphExecDestroy(executable));
  for (int i = 0; i < 5000 && !released; ++i) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  EXPECT(released);
}

// A launch with no memory to digest would count as ended along with the one before it.
__global__ void add_far_away(int *target, int amount, long index) { target[index] += amount; }

void crash() {
  replay(instantiate(capture([] {
    enqueue(1);
    add_far_away<<<1, 1, 0, stream>>>(values, 10, (int *)16 - values);
    enqueue(100);
  })));
}

void updated_before_launch() {
  hipGraph_t graph = empty_graph(), next = empty_graph();
  hipGraphNode_t first = add_node(graph, 1), culprit;
  order(graph, {first, add_node(graph, 2)});
  order(next, {add_node(next, 10), add_node(next, 20)});
  hipGraphExec_t executable = instantiate(graph);
  hipGraphExecUpdateResult result;
  HIP(hipGraphExecUpdate(executable, next, &culprit, &result));
  HIP(hipGraphDestroy(next));
  replay(executable);
  Addition changed{100};
  HIP(hipGraphExecKernelNodeSetParams(executable, first, &changed.node));
  replay(executable);
  size_t nodes, edges;
  HIP(hipGraphGetNodes(graph, nullptr, &nodes));
  HIP(hipGraphGetEdges(graph, nullptr, nullptr, &edges));
  EXPECT(nodes == 2 && edges == 1);
}

// Two branches add to halves of one scratch buffer, and a third to the values. $AMOUNT is what that one adds.
void side_by_side() {
  int *scratch = zeros<int>(2 * kCount);
  hipStream_t sides[] = {new_stream(), new_stream()};
  hipEvent_t event;
  HIP(hipEventCreate(&event));
  HIP(hipDeviceSynchronize());
  hipGraph_t graph = capture([&] {
    enqueue(1);
    HIP(hipEventRecord(event, stream));
    for (hipStream_t side : sides) HIP(hipStreamWaitEvent(side, event, 0));
    enqueue(2, scratch);
    enqueue(3, scratch + kCount, sides[0]);
    enqueue(atoi(getenv("AMOUNT")), values, sides[1]);
    for (hipStream_t side : sides) {
      HIP(hipEventRecord(event, side));
      HIP(hipStreamWaitEvent(stream, event, 0));
    }
    enqueue(100);
  });
  replay(instantiate(graph), 3);
}

// While a capture is open, this thread and another add 7 to other data, for real.
void launch_during_capture() {
  int *other = zeros<int>(kCount);
  hipStream_t side = new_stream();
  hipGraph_t graph = capture([&] {
    enqueue(1);
    enqueue(7, other, side);
    std::thread([&] { enqueue(7, other, side); }).join();
    enqueue(10);
  });
  HIP(hipStreamSynchronize(side));
  replay(instantiate(graph));
  EXPECT(download(other, 1)[0] == 14);
}

}  // namespace

int main(int, char **argv) {
  values = zeros<int>(kCount);
  stream = getenv("PER_THREAD") ? hipStreamPerThread : new_stream();
  run_scenario(argv, {{"captured", captured},
                      {"by_hand", by_hand},
                      {"updated", updated},
                      {"node_changed", node_changed},
                      {"node_disabled", node_disabled},
                      {"child", child},
                      {"host_node", host_node},
                      {"forked", forked},
                      {"branches_that_meet", branches_that_meet},
                      {"tangle", tangle},
                      {"narrow_tangle", narrow_tangle},
                      {"many_operands", many_operands},
                      {"short_lived", short_lived},
                      {"user_object", user_object},
                      {"updated_before_launch", updated_before_launch},
                      {"crash", crash},
                      {"side_by_side", side_by_side},
                      {"launch_during_capture", launch_during_capture}});
  printf("%d\n", download(values, 1)[0]);
}
