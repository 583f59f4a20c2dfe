// A helper thread is the first to call dlopen. Usage: helper_thread RUNTIME [USER_ID]
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

static int loaded[2];
static void *runtime;

static void *load(void *path) {
  runtime = dlopen(path, RTLD_NOW);
  return (void *)write(loaded[1], "", 1);
}

int main(int count, char **arguments) {
  int waiter = epoll_create1(0), number;
  struct epoll_event event = {.events = EPOLLIN};
  pthread_t helper;
  if (pipe(loaded) || epoll_ctl(waiter, EPOLL_CTL_ADD, loaded[0], &event)) return 1;
  pthread_create(&helper, NULL, load, arguments[1]);
  printf("%d event\n", epoll_wait(waiter, &event, 1, -1));  // It fails if this thread is traced.
  pthread_join(helper, NULL);

  // Any thread that has not blocked the signal would die of it.
  sigset_t user;
  sigemptyset(&user);
  sigaddset(&user, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &user, NULL);
  kill(getpid(), SIGUSR1);
  sigwait(&user, &number);

  if (count > 2 && setuid(atoi(arguments[2]))) return 1;
  int (*wait_for_device)(void) = dlsym(runtime, "hipDeviceSynchronize");
  return wait_for_device();
}
