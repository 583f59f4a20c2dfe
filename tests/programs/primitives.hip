// rocPRIM's reduce, scan and radix sort, with garbage in their scratch memory and their outputs.
#include <rocprim/rocprim.hpp>

#include "program.h"

template <class Call>
void with_scratch(Call call) {
  size_t size;
  HIP(call(nullptr, size));
  char *scratch = fresh<char>(size);
  HIP(call(scratch, size));
  HIP(hipFree(scratch));
}

int main() {
  for (size_t n : {1000, 20011}) {  // The sort picks its algorithm by size.
    float *values = upload(samples(n)), *total = fresh<float>(1), *sorted = fresh<float>(n);
    long *counts = upload(sequence<long>(n, 1)), *sums = fresh<long>(n);
    with_scratch([&](void *scratch, size_t &size) {
      return rocprim::reduce(scratch, size, values, total, 0.f, n, rocprim::plus<float>());
    });
    with_scratch([&](void *scratch, size_t &size) {
      return rocprim::inclusive_scan(scratch, size, counts, sums, n, rocprim::plus<long>());
    });
    with_scratch([&](void *scratch, size_t &size) {
      return rocprim::radix_sort_keys(scratch, size, values, sorted, n);
    });
    print_sum("total", total, 1);
    print_sum("sums", sums, n);
    print_sum("sorted", sorted, n);
  }
}
