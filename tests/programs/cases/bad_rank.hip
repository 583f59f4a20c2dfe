// A job of two ranks, 80 steps of `advance` each. Under mpirun it is one rank. Alone it is its own
// launcher: it starts both, and kills the other when one dies, as mpirun does.
// Plant: at step 58, rank 1 of B gets cell 5 wrong. The error grows until that rank aborts at step 67.
// Verdict: rank 1, launch 58, arg0, index 5. Both runs are readable.
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../program.h"

constexpr int kCells = 256, kRanks = 2;
constexpr const char *kRankVariable = "OMPI_COMM_WORLD_RANK";

// Densities decay, but are unstable above 2.
__global__ void advance(float *density, int wrong_cell) {
  float value = density[global_id()];
  density[global_id()] = global_id() == wrong_cell ? 3 : value > 2 ? 2 * value : 0.99f * value;
}

void simulate(int rank, bool bad) {
  float *density = upload(samples(kCells, rank));
  for (int step = 1; step <= 80; ++step) {
    advance<<<1, kCells>>>(density, bad && rank == 1 && step == 58 ? 5 : -1);
    for (float value : download(density, kCells))
      if (value > 1000) abort();
  }
  print_sum(rank ? "rank 1" : "rank 0", density, kCells);
}

int launch_ranks(char **argv) {
  pid_t ranks[kRanks];
  for (int rank = 0; rank < kRanks; ++rank) {
    setenv(kRankVariable, std::to_string(rank).c_str(), 1);
    if (!(ranks[rank] = fork())) _exit(execv(argv[0], argv));
  }
  int status, result = 0;
  for (int left = kRanks - 1; left >= 0; --left) {
    pid_t ended = wait(&status);
    if (!status || result) continue;
    result = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    if (left) kill(ranks[ended == ranks[0]], SIGTERM);
  }
  return result;
}

int main(int, char **argv) {
  const char *rank = getenv(kRankVariable);
  if (!rank) return launch_ranks(argv);
  simulate(atoi(rank), given(argv, "bad"));
}
