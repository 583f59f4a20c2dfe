// Sorts 1,000 orders by customer with rocPRIM, then totals their amounts with a scan.
//
// Built with -DPLANT_BUG, a hand-written sort takes rocPRIM's place. Its keys come out sorted, and
// it gives the same answer on every run, but it is not stable. sort_and_scan.py catches it.
#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_scan.hpp>
#include <vector>

constexpr unsigned kOrders = 1000, kCustomers = 97;

__global__ void rank_sort(const unsigned *keys, unsigned *sorted_keys, const unsigned *values,
                          unsigned *sorted_values, unsigned size) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x, rank = 0;
  if (i >= size) return;
  for (unsigned j = 0; j < size; ++j)
    rank += keys[j] < keys[i] || (keys[j] == keys[i] && j > i);  // A stable sort has j < i.
  sorted_keys[rank] = keys[i];
  sorted_values[rank] = values[i];
}

void check(hipError_t error) {
  if (error == hipSuccess) return;
  fprintf(stderr, "sort_and_scan: %s\n", hipGetErrorString(error));
  exit(1);
}

// rocPRIM is called twice: to ask how much scratch memory it needs, and to do the work.
template <class Call>
void with_scratch(Call call) {
  size_t size = 0;
  void *scratch = nullptr;
  check(call(scratch, size));
  check(hipMalloc(&scratch, size));
  check(call(scratch, size));
  check(hipFree(scratch));
}

int main() {
  std::vector<unsigned> customers(kOrders), amounts(kOrders);
  for (unsigned i = 0; i < kOrders; ++i) {
    customers[i] = i * 2654435761u % kCustomers;
    amounts[i] = 100 + i * 40503u % 9973;
  }
  size_t bytes = kOrders * sizeof(unsigned);
  unsigned *keys, *sorted_keys, *values, *sorted_values, *totals;
  for (unsigned **column : {&keys, &sorted_keys, &values, &sorted_values, &totals})
    check(hipMalloc(column, bytes));
  check(hipMemcpy(keys, customers.data(), bytes, hipMemcpyHostToDevice));
  check(hipMemcpy(values, amounts.data(), bytes, hipMemcpyHostToDevice));

#ifdef PLANT_BUG
  rank_sort<<<(kOrders + 255) / 256, 256>>>(keys, sorted_keys, values, sorted_values, kOrders);
#else
  with_scratch([&](void *scratch, size_t &size) {
    return rocprim::radix_sort_pairs(scratch, size, keys, sorted_keys, values, sorted_values, kOrders);
  });
#endif
  with_scratch([&](void *scratch, size_t &size) {
    return rocprim::inclusive_scan(scratch, size, sorted_values, totals, kOrders, rocprim::plus<unsigned>());
  });

  check(hipMemcpy(amounts.data(), totals, bytes, hipMemcpyDeviceToHost));
  printf("The orders add up to %u.\n", amounts.back());
}
