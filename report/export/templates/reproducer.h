// What main.c describes, and the helpers that run it. Nothing here needs a GPU's headers.
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { GIVES_THE_OUTPUT = 0, DOES_NOT = 1, CANNOT_TELL = 3 };

// A piece of GPU memory.
typedef struct {
  const char *input, *expected;  // Files with its bytes before and after. NULL if `after` was not recorded.
  size_t size;
  uint64_t recorded_at;  // Pointers in the files hold the addresses of the recording, and are moved.
  size_t pointer_step;   // Their alignment.
  const char *variable;  // Its symbol, if it is a device variable.
  uint64_t address;      // Where it lies now.
} Buffer;

// A pointer among the kernel's arguments.
typedef struct {
  size_t parameter, at, buffer, offset;
  size_t skipped, size;  // Which of its bytes this parameter holds.
} Pointer;

// How a scalar is stored. An integer has no exponent.
typedef enum { HAS_INFINITY, NAN_IS_ALL_ONES, NAN_IS_MINUS_ZERO } Specials;
typedef struct {
  int bytes, is_signed, exponent_bits, bias;
  Specials specials;
} Type;

// Floats agree if |a - b| <= atol + rtol * max(|a|, |b|), or if they are within `ulp` steps. With `scaled`,
// a value below the array's typical size counts as that large. Integers must be equal.
typedef struct {
  double atol, rtol;
  uint64_t ulp;
  int scaled, exact, unordered;
  int type_is_guessed;  // Then two subnormals are taken for small integers.
} Tolerance;

// An array to compare, or one field of an array of structs.
typedef struct {
  const char *name;
  const char *const *lane_names;  // What follows an index, such as ".y".
  size_t buffer, start, elements, element_size, field_offset, lanes;
  Type type;
  Tolerance tolerance;
} Output;

// Each list ends with an entry of zeros.
typedef struct {
  int is_cuda, device;
  const char *const *runtimes;  // The libraries to try.
  const char *kernel;
  unsigned grid[3], block[3], shared_bytes, cooperative;
  unsigned cluster[3], work_items[3];  // Zeros, unless it has clusters, or its last block is partial.
  unsigned char **parameters;
  const Pointer *pointers;
  size_t pointer_count, guard_bytes;
  Buffer *buffers;
  const Output *outputs;
  const char *doubt;  // Why a failure might not be the kernel's doing, or NULL.
} Launch;

// gpu.c
void load_kernel(const Launch *launch, const char *code_file);
void upload_inputs(Launch *launch);
void run_kernel(const Launch *launch, unsigned seconds);
unsigned char *download(const Buffer *buffer);
unsigned char *read_moved(const Launch *launch, const Buffer *buffer, const char *file);

// compare.c
int check_outputs(const Launch *launch);
