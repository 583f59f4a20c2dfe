// The back end for NVIDIA's driver, which is what HIP and CUDA programs both call there.
#pragma once

#include "runtime/runtime.h"

extern const Platform cuda_platform;
