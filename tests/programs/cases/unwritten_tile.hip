// A caching allocator hands the block that `scratch_work` used to a matrix product, which comes from
// a module and is launched with a packed buffer. Usage: unwritten_tile good|bad MODULE, where MODULE
// is built from unwritten_tile_module.hip.
// Plant: B picks `gemm_split_k` for `gemm`. It skips the last tile, elements 768 to 1023.
// Verdict: launch 2 left those unwritten, where A wrote them; `scratch_work` last wrote them.
#include "../program.h"

constexpr int kSide = 32, kCount = kSide * kSide;

__global__ void scratch_work(float *scratch, const float *a) { scratch[global_id()] = -a[global_id()]; }
__global__ void activate(float *c) { c[global_id()] = fmaxf(c[global_id()], 0); }

int main(int argc, char **argv) {
  EXPECT(argc == 3);
  hipModule_t module;
  hipFunction_t gemm;
  HIP(hipModuleLoad(&module, argv[2]));
  HIP(hipModuleGetFunction(&gemm, module, given(argv, "bad") ? "gemm_split_k" : "gemm"));

  float *a = upload(samples(kCount, 1)), *b = upload(samples(kCount, 2)), *block = fresh<float>(kCount);
  scratch_work<<<4, 256>>>(block, a);
  struct {
    float *c, *a, *b;
    int side;
  } packed{block, a, b, kSide};
  size_t size = sizeof packed;
  void *extra[] = {HIP_LAUNCH_PARAM_BUFFER_POINTER, &packed, HIP_LAUNCH_PARAM_BUFFER_SIZE, &size,
                   HIP_LAUNCH_PARAM_END};
  HIP(hipModuleLaunchKernel(gemm, 4, 1, 1, 256, 1, 1, 0, nullptr, nullptr, extra));
  activate<<<4, 256>>>(block);
  print_sum("product", block, kCount);
}
