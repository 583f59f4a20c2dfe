// Kernels that share memory with others in each way, and some that only look as if they did.
// It needs no headers, so that any clang and nvcc can build it.
#define KERNEL extern "C" __attribute__((global)) void
#define CALLED __attribute__((device)) __attribute__((noinline))
#define SHARED __attribute__((shared))

#ifdef __NVCC__
#define ID threadIdx.x
#define ADD(p, x) atomicAdd(p, x)
#define SWAP_IF(p, old, x) atomicCAS(p, old, x)
#define LOAD(p, order) __nv_atomic_load_n(p, __NV_ATOMIC_##order, __NV_THREAD_SCOPE_DEVICE)
#define FENCE() __threadfence()
#define SLEEP() __nanosleep(100)
#define BARRIER() __syncthreads()
#define STREAM(p) __ldcs(p)
#else
#define ID __builtin_amdgcn_workitem_id_x()
#define ADD(p, x) __hip_atomic_fetch_add(p, x, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT)
#define SWAP_IF(p, old, x)                                                                \
  ({                                                                                      \
    int found = old;                                                                      \
    __atomic_compare_exchange_n(p, &found, x, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED); \
    found;                                                                                \
  })
#define LOAD(p, order) __hip_atomic_load(p, __ATOMIC_##order, __HIP_MEMORY_SCOPE_AGENT)
#define FENCE() __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent")
#define SLEEP() __builtin_amdgcn_s_sleep(1)
#define BARRIER()                                        \
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"); \
  __builtin_amdgcn_s_barrier();                          \
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup")
#define STREAM(p) __builtin_nontemporal_load(p)
#endif

KERNEL plain(float *y, const float *x) { y[ID] += 3 * x[ID]; }
KERNEL streaming(float *y, const float *x) { y[ID] = STREAM(x + ID); }
KERNEL literals(unsigned *y) {  // The constants are the first words of atomics, and s_sleep.
  y[ID] = (((y[ID] ^ 0xDD098000) * 0xDCD64000 + 0xEE0D4000) ^ 0xBF8E0001) * 0xBF830001;
}
KERNEL slow(float *y, int n) {
  volatile float v = y[ID];
  for (int i = 0; i < n; i++) v = v * 0.5f + 1;
  y[ID] = v;
}
KERNEL in_shared(int *y) {
  SHARED int counts[64];
  counts[ID] = 0;
  BARRIER();
  int before = ADD(&counts[y[ID]], 1);
  BARRIER();
  y[ID] = counts[ID] + before;
}

KERNEL histogram(int *bins, const int *x) { ADD(&bins[x[ID]], 1); }
KERNEL wide_sum(unsigned long long *sums, const int *x) { ADD(&sums[x[ID]], 5ull); }
KERNEL float_sum(float *sums, const float *x) { ADD(&sums[ID / 2], x[ID]); }
KERNEL double_sum(double *sum, const double *x) { ADD(sum, x[ID]); }
CALLED void count(int *bin) { ADD(bin, 1); }
KERNEL counts_in_callee(int *bins) { count(bins + ID); }

KERNEL ticket(int *next, int *y) { y[ID] = ADD(next + ID, 1); }
KERNEL lock(int *held, int *y) {
  while (SWAP_IF(held, 0, 1)) continue;
  y[ID]++;
}
KERNEL lock_when_seen(int *held, int *y) {  // It retries as a float's addition does, but until it finds 0.
  for (int seen = 1; seen;) seen = SWAP_IF(held, seen & 2, 1);
  y[ID]++;
}
KERNEL takes_turn(int *turn) {
  while (SWAP_IF(turn, (int)ID, -1) != ID) continue;
}
KERNEL awaits_sum(float *sum) {
  while (ADD(sum + ID, 1.f) < 5) continue;
}
CALLED float add(float *sum) { return ADD(sum, 1.f); }
KERNEL awaits_callee(float *sum) {
  while (add(sum + ID) < 5) continue;
}

KERNEL relaxed(int *flag) {
  while (!LOAD(flag, RELAXED)) continue;
}
KERNEL acquires(int *flag) {
  while (!LOAD(flag + ID, ACQUIRE)) continue;
}
KERNEL adds_zero(int *flag) {
  while (!ADD(flag, 0)) continue;
}
KERNEL volatile_flag(volatile int *flag) {
  while (!*flag) continue;
}
KERNEL slow_and_waiting(volatile int *flag, float *y) {
  volatile float v = y[ID];
  while (!*flag) v = v + 1;
  y[ID] = v;
}
KERNEL fenced(int *flag) {
  while (!flag[ID]) FENCE();
}
KERNEL sleeps(int *y) { SLEEP(), y[ID] = 1; }
CALLED void wait(int *flag) {
  while (!LOAD(flag, RELAXED)) continue;
}
KERNEL waits_in_callee(int *flag) { wait(flag + ID); }
