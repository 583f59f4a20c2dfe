// The back end for AMD's HIP runtime.
#pragma once

#include "runtime/runtime.h"

extern const Platform hip_platform;
