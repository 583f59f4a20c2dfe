// CPU_HSA_GARBAGE makes fresh allocations differ between runs.
#include <string>

#include "check.h"

std::string first_word(const std::string &command) {
  FILE *child = popen(command.c_str(), "r");
  char text[32] = {};
  EXPECT(fgets(text, sizeof text, child) && pclose(child) == 0);
  return text;
}

int main(int argc, char **argv) {
  if (argc > 1) {
    unsigned long *fresh;
    HIP(hipMalloc(&fresh, 4096));
    printf("%lx", download(fresh, 1)[0]);
    return 0;
  }
  std::string child = std::string(argv[0]) + " child";
  EXPECT(first_word("CPU_HSA_GARBAGE=0 " + child) == "0");
  EXPECT(first_word("CPU_HSA_GARBAGE=1 " + child) != first_word("CPU_HSA_GARBAGE=1 " + child));
}
