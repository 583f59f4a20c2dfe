// Two ranks send device memory, by a route with no HIP call, before pack has run.
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include "trial.h"

__global__ void interior(float *u) {
  float v = u[TID];
  for (int i = 0; i < 8000; i++) v = v * 0.9999f + 0.0003f;
  u[TID] = v;
}

__global__ void pack(const float *u, float *send) { send[TID] = u[TID]; }

__global__ void unpack(const float *got, float *u) { u[N - 128 + TID] = got[TID]; }

int main(int, char **argv) {
  if (!getenv("RANK")) {  // the launcher
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    for (int r : {0, 1})
      if (!fork()) {
        dup2(ends[r], 50);
        setenv("RANK", r ? "1" : "0", 1);
        execv(argv[0], argv);
      }
    while (wait(nullptr) > 0) {
    }
    return 0;
  }
  int rank = atoi(getenv("RANK")), nic = open("/proc/self/mem", O_RDWR);  // stands for the network card's DMA
  float *u = fill(device(), rank), *send = device(128), *got = device(128), wire[128];
  hipStream_t s;
  OK(hipStreamCreateWithFlags(&s, hipStreamNonBlocking));
  OK(hipMemset(send, 0, 512));
  OK(hipMemset(got, 0, 512));
  OK(hipDeviceSynchronize());
  for (int step = 0; step < 2; step++) {
    interior<<<ALL, 0, s>>>(u);
    pack<<<1, 128, 0, s>>>(u, send);
    if (!BAD) OK(hipStreamSynchronize(s));
    pread(nic, wire, 512, off_t(send));
    write(50, wire, 512);
    OK(hipStreamSynchronize(s));
    recv(50, wire, 512, MSG_WAITALL);
    pwrite(nic, wire, 512, off_t(got));
    unpack<<<1, 128, 0, s>>>(got, u);
    OK(hipStreamSynchronize(s));
  }
  return rank ? 0 : finish(u);
}
