// Prints what plugin.hip computes. The plugin is linked in, or else named by the first argument.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
  void *library = dlopen(argc > 1 ? argv[1] : NULL, RTLD_NOW);
  if (!library) return fprintf(stderr, "%s\n", dlerror()), 1;
  printf("%d\n", ((int (*)(void))dlsym(library, "plugin_step"))());
  // cppcheck-suppress resourceLeak ; the runtime cannot be unloaded
}
