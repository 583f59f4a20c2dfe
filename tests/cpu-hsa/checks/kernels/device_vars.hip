// __device__ and __constant__ variables.
#include "../check.h"

__device__ int table[4] = {1, 2, 3, 4};
__device__ int *second = &table[1];
__constant__ int factor;
static __device__ int total;

__global__ void sum() { total = factor * (table[0] + *second + table[2] + table[3]); }

int main() {
  int ten = 10, result = 0;
  HIP(hipMemcpyToSymbol(factor, &ten, sizeof ten));
  HIP(hipMemcpyToSymbol(table, &ten, sizeof ten, sizeof(int)));
  sum<<<1, 1>>>();
  HIP(hipMemcpyFromSymbol(&result, total, sizeof result));
  EXPECT(result == 180);
  int *address;
  size_t size;
  HIP(hipGetSymbolAddress((void **)&address, table));
  HIP(hipGetSymbolSize(&size, table));
  EXPECT(size == sizeof table && download(address, 4) == std::vector<int>{1, 10, 3, 4});
}
