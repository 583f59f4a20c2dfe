// Two processes that share device memory.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

// Uploads `host`, lets a child process run `work` on that memory, and returns it. Call before any HIP call.
template <class T, class Work>
T *lend_to_child(const std::vector<T> &host, Work work) {
  int channel[2], status;
  hipIpcMemHandle_t handle;
  EXPECT(!pipe(channel));
  if (!fork()) {
    void *borrowed;
    int version;
    close(channel[1]);
    EXPECT(read(channel[0], &handle, sizeof handle) == sizeof handle);
    HIP(hipRuntimeGetVersion(&version));
    unsigned lazy_peer_access = version >= 60'000'000;  // HIP 6 renumbered the only flag.
    HIP(hipIpcOpenMemHandle(&borrowed, handle, lazy_peer_access));
    work((T *)borrowed);
    HIP(hipDeviceSynchronize());
    HIP(hipIpcCloseMemHandle(borrowed));
    exit(0);
  }
  T *values = upload(host);
  HIP(hipIpcGetMemHandle(&handle, values));
  EXPECT(write(channel[1], &handle, sizeof handle) == sizeof handle);
  EXPECT(wait(&status) > 0 && status == 0);
  return values;
}
