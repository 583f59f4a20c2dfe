#include "base/system.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

bool read_safely(void *into, u64 address, size_t size) {
  struct iovec local = {into, size}, remote = {(void *)address, size};
  ssize_t read = process_vm_readv(getpid(), &local, 1, &remote, 1, 0);
  if (read < 0 && (errno == EPERM || errno == ENOSYS)) return memcpy(into, (const void *)address, size);
  return read == (ssize_t)size;
}

bool write_safely(u64 address, const void *from, size_t size) {
  struct iovec local = {(void *)from, size}, remote = {(void *)address, size};
  ssize_t written = process_vm_writev(getpid(), &local, 1, &remote, 1, 0);
  if (written < 0 && (errno == EPERM || errno == ENOSYS)) return memcpy((void *)address, from, size);
  return written == (ssize_t)size;
}

bool gather_safely(void *into, size_t size, const struct iovec *ranges, size_t count) {
  return process_vm_readv(getpid(), &(struct iovec){into, size}, 1, ranges, count, 0) == (ssize_t)size;
}

bool is_readable(u64 address) {
  char byte;
  struct iovec local = {&byte, 1}, remote = {(void *)address, 1};
  return process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1;
}

bool start_thread(pthread_t *thread, void *(*run)(void *), void *argument) {
  sigset_t all, old;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &old);
  bool started = pthread_create(thread, NULL, run, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  return started;
}
