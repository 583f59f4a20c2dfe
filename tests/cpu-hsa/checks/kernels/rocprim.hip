// rocPRIM's device-wide reduce, scan and radix sort. An argument limits the size.
#include <algorithm>
#include <random>
#include <rocprim/rocprim.hpp>

#include "../check.h"

template <class Call>
void with_scratch(Call call) {
  size_t size;
  HIP(call(nullptr, size));
  HIP(call(zeros<char>(size), size));
}

int main(int argc, char **argv) {
  for (size_t n : {1000, 100003, 1100000}) {  // The sort picks its algorithm by size.
    if (argc > 1 && n > std::stoul(argv[1])) break;
    std::vector<unsigned> host(n), expected(n);
    std::generate(host.begin(), host.end(), std::mt19937(1));
    unsigned *in = upload(host), *out = zeros<unsigned>(n);
    rocprim::plus<unsigned> plus;

    std::partial_sum(host.begin(), host.end(), expected.begin());
    with_scratch([&](void *p, size_t &size) { return rocprim::reduce(p, size, in, out, 0u, n, plus); });
    EXPECT(download(out, 1)[0] == expected.back());
    with_scratch([&](void *p, size_t &size) { return rocprim::inclusive_scan(p, size, in, out, n, plus); });
    EXPECT(download(out, n) == expected);

    std::sort(host.begin(), host.end());
    with_scratch([&](void *p, size_t &size) { return rocprim::radix_sort_keys(p, size, in, out, n); });
    EXPECT(download(out, n) == host);
  }
}
