// Shared by the test programs.
#pragma once

#include <cstring>
#include <map>
#include <string>

#include "../cpu-hsa/checks/check.h"

// Whether `word` is among the program's arguments.
inline bool given(char **argv, const char *word) {
  while (*++argv)
    if (!strcmp(*argv, word)) return true;
  return false;
}

// Runs the scenario that the first argument names. One program with many saves compile time.
inline int run_scenario(char **argv, const std::map<std::string, void (*)()> &scenarios) {
  EXPECT(argv[1] && scenarios.count(argv[1]));
  scenarios.at(argv[1])();
  return 0;
}

// Device memory that nothing has written.
template <class T>
T *fresh(size_t count) {
  T *device;
  HIP(hipMalloc(&device, count * sizeof(T)));
  return device;
}

// The values f(0) to f(count - 1).
template <class T, class Function>
std::vector<T> tabulate(size_t count, Function f) {
  std::vector<T> values(count);
  for (size_t i = 0; i < count; ++i) values[i] = f(i);
  return values;
}

// Irregular values in [0.5, 1.5), the same on every run.
inline std::vector<float> samples(size_t count, unsigned seed = 0) {
  return tabulate<float>(count,
                         [=](size_t i) { return 0.5f + (i + seed * 7919) * 2654435761u % 10007 / 10007.f; });
}

// Copies a result back and prints its sum.
template <class T>
void print_sum(const char *label, const T *device, size_t count) {
  double sum = 0;
  for (T value : download(device, count)) sum += double(value);
  printf("%s %.12g\n", label, sum);
}

inline hipStream_t new_stream() {
  hipStream_t stream;
  HIP(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}
