// Does what an injection could upset, until its input ends. Prints how often that went wrong.
// Usage: busy fork|malloc|dlopen [alone]. Unless alone, it has an idle thread, as a GPU runtime has.
#include <dlfcn.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { HUNG_AFTER_SECONDS = 20 };

static void *idle(void *unused) {
  for (;;) pause();
  return unused;
}

static int fork_and(int (*work)(void)) {
  int status;
  if (!fork()) {
    alarm(HUNG_AFTER_SECONDS);
    _exit(work());
  }
  return wait(&status) < 0 || status;
}

static int load(void) {
  void *library = dlopen("libresolv.so.2", RTLD_NOW);
  return !library || dlclose(library);
}

static int fork_and_load(void) { return fork_and(load); }

static int allocate(void) {
  for (int size = 5000; size < 15000; size++) {
    void *volatile block = malloc(size);
    free(block);
  }
  return 0;
}

static nlink_t count_threads(void) {
  struct stat tasks;
  return stat("/proc/self/task", &tasks) ? 0 : tasks.st_nlink;
}

// Quiet for as long as a tracer is only watching.
static int load_once_injected(nlink_t own_threads) {
  usleep(200);
  return count_threads() > own_threads && load();
}

int main(int count, char **arguments) {
  pthread_t helper;
  if (count < 3) pthread_create(&helper, NULL, idle, NULL);
  nlink_t own_threads = count_threads();
  puts("ready");
  fflush(stdout);
  int failures = 0;
  struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  while (poll(&input, 1, 0) < 1) {
    if (!strcmp(arguments[1], "fork")) failures += fork_and(fork_and_load);
    if (!strcmp(arguments[1], "malloc")) failures += allocate();
    if (!strcmp(arguments[1], "dlopen")) failures += load_once_injected(own_threads);
  }
  printf("%d failures\n", failures);
}
