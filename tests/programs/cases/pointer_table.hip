// The only argument of `integrate` is a device table of tasks, which hold the real pointers.
// Plant: B launches blocks of 32 x 4 for 64 x 2, though the kernel assumes 64 columns.
// Verdict: launch 2, `integrate`; the `out` of task 0, at offset 16 of arg0; the block shape.
#include "../program.h"

constexpr int kTasks = 3, kCount = 128, kColumns = 64;

struct Task {
  int count;
  const float *in;
  float *out;
  double weight;
};

__global__ void clear(Task *tasks) { tasks[blockIdx.x].out[threadIdx.x] = 0; }

__global__ void integrate(Task *tasks) {
  Task task = tasks[blockIdx.x];
  int i = threadIdx.y * kColumns + threadIdx.x;
  if (i < task.count) task.out[i] += task.weight * task.in[i];
}

__global__ void gather(float *total, const Task *tasks) {
  for (int t = 0; t < kTasks; ++t) total[threadIdx.x] += tasks[t].out[threadIdx.x];
}

int main(int, char **argv) {
  std::vector<Task> tasks(kTasks);
  for (int t = 0; t < kTasks; ++t) {
    tasks[t].count = kCount;
    tasks[t].in = upload(samples(kCount, t));
    tasks[t].out = fresh<float>(kCount);
    tasks[t].weight = t + 1;
  }
  Task *table = upload(tasks);
  float *total = zeros<float>(kCount);
  clear<<<kTasks, kCount>>>(table);
  integrate<<<kTasks, given(argv, "bad") ? dim3(32, 4) : dim3(kColumns, 2)>>>(table);
  gather<<<1, kCount>>>(total, table);
  print_sum("total", total, kCount);
}
