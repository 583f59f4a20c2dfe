// Kernels that each use some of the device variables.
#include <cstdio>

__device__ int counts[64];
__device__ int preset[4] = {1, 2, 3, 4};
__device__ float totals[8];
__constant__ int fixed[4];

__noinline__ __device__ void add_to_totals() { totals[threadIdx.x]++; }

extern "C" __global__ void direct() { counts[threadIdx.x]++; }
extern "C" __global__ void in_callee() { add_to_totals(); }
extern "C" __global__ void none(float *out) { printf("%f", out[0] = sinf(out[1]) + fixed[threadIdx.x]); }
extern "C" __global__ void two(int *out) { out[0] = preset[out[1]]++ + counts[out[2]]; }

#ifdef __CUDACC_RDC__
extern "C" __global__ void parent() { direct<<<1, 1>>>(); }
#endif

// Each of these values has bits where another form of instruction names constant bank 4.
extern "C" __global__ void immediates(int *out) {
  out[0] = out[1] * 0x01000800 + 0x01000000;
  out[2] = out[3] & 0x01000200;
}

struct Params {
  int count;
  float *out;
};
extern "C" __global__ void described(Params params, int by) { params.out[by] = totals[by] + fixed[by]; }

// Triton names an assert's strings like this.
__device__ char assertFile_0[] = "/cache/kernel.py";
extern "C" __global__ void triton(char *out) { *out = assertFile_0[*out]; }
