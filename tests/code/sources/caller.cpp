// Prints the address of the call in ns::work.
#include <cstdio>
#include <string>

extern "C" char __ehdr_start;

__attribute__((noinline)) int report(int n) {
  return n + printf("%#tx\n", (char *)__builtin_return_address(0) - &__ehdr_start - 1);
}

namespace ns {
__attribute__((noinline)) int work(int n) { return std::to_string(report(n)).size(); }
}  // namespace ns

int main(int argc, char **) { return ns::work(argc) == 0; }
