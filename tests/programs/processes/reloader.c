// Probes for the runtime by loading and unloading it, then uses it. Usage: reloader RUNTIME PROBES
// It prints what a tracer could disturb: signal handling, the low descriptors, and stray children.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

// Another thread may hold a number for a moment.
static int stays_open(int file) {
  for (int tries = 0; tries < 100; tries++, usleep(2000))
    if (fcntl(file, F_GETFD) < 0) return 0;
  return 1;
}

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  for (int probes = atoi(argv[2]); probes--;) dlclose(dlopen(argv[1], RTLD_NOW));
  void *runtime = dlopen(argv[1], RTLD_NOW), *block;
  int (*allocate)(void **, size_t) = dlsym(runtime, "hipMalloc");
  int (*set)(void *, int, size_t) = dlsym(runtime, "hipMemset");
  if (allocate(&block, 64) || set(block, 1, 64)) return 1;
  sigset_t blocked;
  sigprocmask(SIG_BLOCK, NULL, &blocked);
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    printf("%d%d ", action.sa_handler != SIG_DFL, sigismember(&blocked, number));
  }
  for (int file = 0; file < 128; file++)
    if (stays_open(file)) printf("file%d ", file);
  printf("%d\n", wait(NULL));
  return 0;
}
