// printf in a kernel, through HIP's own host-call listener.
#include <unistd.h>

#include <string>

#include "../check.h"

__global__ void greet() { printf("[%s %d]", "lane", int(threadIdx.x)); }

int main() {
  FILE *captured = tmpfile();
  dup2(fileno(captured), STDOUT_FILENO);
  greet<<<1, 3>>>();
  HIP(hipDeviceSynchronize());
  fflush(stdout);
  char text[64] = {};
  EXPECT(pread(fileno(captured), text, sizeof text - 1, 0) > 0);
  EXPECT(std::string(text) == "[lane 0][lane 1][lane 2]");
}
