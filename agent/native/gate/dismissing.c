// Tells the recorder which processes the program itself has ended, as a pool does with its idle workers.
//
// Linux does not say who sent a signal, and before 6.15 only the parent learns which signal it was. The facts
// are left as links beside the gate's socket, since kill may be called from a signal handler:
//   SOCKET-terminated-PID leads to SOCKET-failed-SENDER, which exists if the sender went on to fail.
#include "gate/dismissing.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "gate/variables.h"

enum { PATH_BYTES = sizeof gate_socket + 32 };

static int (*real_kill)(pid_t, int);
static volatile sig_atomic_t has_terminated;

static char *path_of(char *path, const char *fact, pid_t pid) {
  char digits[16], *first = digits + sizeof digits;
  for (*--first = 0; pid; pid /= 10) *--first = (char)('0' + pid % 10);
  strcpy(stpcpy(stpcpy(path, gate_socket), fact), first);
  return path;
}

static void note_failure(int status, void *unused) {
  (void)unused;
  char path[PATH_BYTES];
  if (status && has_terminated) syscall(SYS_symlinkat, ".", AT_FDCWD, path_of(path, "-failed-", getpid()));
}

void dismissing_prepare(void) {
  real_kill = dlsym(RTLD_NEXT, "kill");
  if (*gate_socket) on_exit(note_failure, NULL);
}

__attribute__((visibility("default"))) int kill(pid_t pid, int number) {
  if (*gate_socket && number == SIGTERM && pid > 0 && pid != getpid()) {
    int saved_errno = errno;
    char sender[PATH_BYTES], target[PATH_BYTES];
    has_terminated = true;
    syscall(SYS_symlinkat, path_of(sender, "-failed-", getpid()), AT_FDCWD,
            path_of(target, "-terminated-", pid));
    errno = saved_errno;
  }
  return real_kill ? real_kill(pid, number) : (int)syscall(SYS_kill, pid, number);
}
