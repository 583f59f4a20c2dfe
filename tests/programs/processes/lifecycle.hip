// Ways for a process to go on or end. Each follows three launches that add 1 to 64 zeros.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <iostream>

#include "../program.h"

__global__ void crash(int *values, int *nowhere) { *nowhere = values[0]; }

namespace {

char **arguments;

int *launch_three() {
  int *values = zeros<int>(64);
  for (int i = 0; i < 3; ++i) add<<<1, 64>>>(values, 1);
  return values;
}

void finish() { EXPECT(download(launch_three(), 1)[0] == 3); }

// Copies its input to both outputs, then exits with 7.
void echo() {
  finish();
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << "out " << line << "\n";
    std::cerr << "err " << line << "\n";
  }
  exit(7);
}

// The fourth launch kills the process.
void kernel_fault() {
  crash<<<1, 1>>>(launch_three(), nullptr);
  HIP(hipDeviceSynchronize());
}

void endless() {
  int *values = launch_three();
  puts("running");
  fflush(stdout);
  for (;; usleep(1000)) add<<<1, 64>>>(values, 1);
}

// Says so, and waits to be ended.
void idle() {
  finish();
  std::cout << "idle" << std::endl;
  for (;;) pause();
}

// Takes SIGINT as a request to stop: counts how many arrive, launches once more, and exits with 0.
void graceful() {
  static volatile sig_atomic_t interrupts;
  signal(SIGINT, [](int) { interrupts = interrupts + 1; });
  int *values = launch_three();
  puts("running");
  fflush(stdout);
  while (!interrupts) usleep(1000);
  for (int i = 0; i < 200; ++i) usleep(1000);
  add<<<1, 64>>>(values, 1);
  printf("%d interrupt, value %d\n", interrupts, download(values, 1)[0]);
}

void in_child(void (*work)()) {
  int status;
  pid_t child = fork();
  if (!child) work(), _exit(0);
  EXPECT(waitpid(child, &status, 0) == child && status == 0);
}

// Two children launch, without exec, and then the parent does.
void fork_first() {
  in_child(finish);
  in_child(finish);
  finish();
}

// A child that leaves the GPU alone, as a data loader does, between two rounds of launches.
void fork_later() {
  finish();
  in_child([] {});
  finish();
}

void exec_self() {
  finish();
  execl(arguments[0], arguments[0], "finish", nullptr);
  exit(1);
}

}  // namespace

int main(int, char **argv) {
  arguments = argv;
  return run_scenario(argv, {{"finish", finish},
                             {"echo", echo},
                             {"kernel_fault", kernel_fault},
                             {"endless", endless},
                             {"idle", idle},
                             {"graceful", graceful},
                             {"fork_first", fork_first},
                             {"fork_later", fork_later},
                             {"exec", exec_self},
                             {"abort", [] { launch_three(), abort(); }},
                             {"abort_early", [] { zeros<int>(64), abort(); }},
                             {"segfault", [] { launch_three(), *(volatile int *)nullptr = 0; }},
                             {"kill", [] { launch_three(), raise(SIGKILL); }},
                             {"_exit", [] { launch_three(), _exit(5); }}});
}
