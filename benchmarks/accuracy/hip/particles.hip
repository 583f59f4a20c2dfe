// Soft discs in a periodic box: an array of structs, and cell lists that atomics fill.
#include "app.h"

constexpr int kCount = 200, kCells = 8, kRoom = 16, kSteps = 14;

struct Particle {
  float x, y, vx, vy, mass;
  int species;
};

__device__ int cell_of(float position) { return min(max(int(position), 0), kCells - 1); }
__device__ float nearest(float distance) { return distance - kCells * rintf(distance / kCells); }
__device__ float wrapped(float position) { return position - kCells * floorf(position / kCells); }

// On a GPU the atomics land in another order each time. cpu-hsa has one order, so -DREVERSED stands in.
__global__ void bin(const Particle *particles, int *counts, int *members) {
  Output put;
  int i = thread_index();
  if (i >= kCount) return;
#ifdef REVERSED
  i = kCount - 1 - i;
#endif
  int cell = cell_of(particles[i].y) * kCells + cell_of(particles[i].x);
  unsigned slot = put.add(counts[cell], 1);
  if (slot < kRoom) put(members[cell * kRoom + slot], i);
}

__global__ void repel(const Particle *particles, const int *counts, const int *members, float2 *forces,
                      float stiffness) {
  Output put;
  int i = thread_index();
  if (i >= kCount) return;
  Particle self = particles[i];
  float fx = 0, fy = 0;
  for (int near = 0; near < 9; ++near) {
    int row = (cell_of(self.y) + near / 3 + kCells - 1) % kCells;
    int cell = row * kCells + (cell_of(self.x) + near % 3 + kCells - 1) % kCells;
    for (int slot = 0; slot < min(counts[cell], kRoom); ++slot) {
      int j = unsigned(members[cell * kRoom + slot]) % kCount;
      float dx = nearest(self.x - particles[j].x), dy = nearest(self.y - particles[j].y);
      float overlap = 1 - (dx * dx + dy * dy);
      if (j == i || overlap <= 0) continue;
      float push = stiffness * overlap * overlap * (self.species == particles[j].species ? 1 : 1.5f);
      fx += push * dx, fy += push * dy;
    }
  }
  put(forces[i], make_float2(fx, fy));
}

__global__ void kick(Particle *particles, const float2 *forces, float dt) {
  Output put;
  int i = thread_index();
  if (i >= kCount) return;
  Particle &p = particles[i];
  put(p.vx, p.vx + dt * forces[i].x / p.mass);
  put(p.vy, p.vy + dt * forces[i].y / p.mass);
}

__global__ void drift(Particle *particles, float dt) {
  Output put;
  int i = thread_index();
  if (i >= kCount) return;
  Particle &p = particles[i];
  put(p.x, wrapped(p.x + dt * p.vx));
  put(p.y, wrapped(p.y + dt * p.vy));
}

__global__ void kick_and_drift(Particle *particles, const float2 *forces, float dt) {
  Output put;
  int i = thread_index();
  if (i >= kCount) return;
  Particle &p = particles[i];
  float gain = dt / p.mass;
  put(p.vx, p.vx + gain * forces[i].x);
  put(p.vy, p.vy + gain * forces[i].y);
  put(p.x, wrapped(p.x + dt * p.vx));
  put(p.y, wrapped(p.y + dt * p.vy));
}

__global__ void kinetic_energy(const Particle *particles, double *energy) {
  Output put;
  int i = thread_index();
  Particle p = i < kCount ? particles[i] : Particle{};
  double sum = block_sum<double>(0.5f * p.mass * (p.vx * p.vx + p.vy * p.vy));
  if (threadIdx.x == 0) put.add(*energy, sum);
}

int main(int argc, char **argv) {
  start(argc, argv);
  std::vector<Particle> host(kCount);
  for (Particle &p : host) {
    p.x = uniform(0, kCells), p.y = uniform(0, kCells), p.vx = uniform(-1, 1), p.vy = uniform(-1, 1);
    p.species = uniform() < 0.3, p.mass = uniform(0.8, 1.2) + p.species;
  }
  Particle *particles = to_device(host);
  int *counts = allocate<int>(kCells * kCells), *members = allocate<int>(kCells * kCells * kRoom);
  float2 *forces = allocate<float2>(kCount);
  double *energy = allocate<double>(1);
  for (int step = 1; step <= kSteps; ++step) {
    clear(counts, kCells * kCells);
    LAUNCH(bin, cover(kCount), particles, counts, members);
    LAUNCH(repel, cover(kCount), particles, counts, members, forces, 25.f);
    if (changed("fusion")) {
      LAUNCH(kick_and_drift, cover(kCount), particles, forces, 0.03f);
    } else {
      LAUNCH(kick, cover(kCount), particles, forces, 0.03f);
      LAUNCH(drift, cover(kCount), particles, 0.03f);
    }
    if (step % 7 == 0) {
      clear(energy, 1);
      LAUNCH(kinetic_energy, cover(kCount), particles, energy);
      print_sum("energy", energy, 1);
    }
  }
  printf("x %.9g\n", download(particles, kCount)[0].x);
}
