// PyTorch's element types, by their numbers in c10::ScalarType.
#pragma once

#include "base/base.h"

typedef struct {
  const char *name;  // As model/elements.py reads it. NULL for a type that hiptrace lacks.
  unsigned size;
  FloatFormat floats;
} TensorType;

const TensorType *tensor_type(int number);  // Never NULL.
