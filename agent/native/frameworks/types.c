#include "frameworks/types.h"

// Quantised types pass as the integers that hold them.
static const TensorType types[] = {
    [0] = {"uint8", 1, FLOAT_NONE},
    [1] = {"int8", 1, FLOAT_NONE},
    [2] = {"int16", 2, FLOAT_NONE},
    [3] = {"int32", 4, FLOAT_NONE},
    [4] = {"int64", 8, FLOAT_NONE},
    [5] = {"float16", 2, FLOAT_16},
    [6] = {"float32", 4, FLOAT_32},
    [7] = {"float64", 8, FLOAT_64},
    [8] = {"float16x2", 4, FLOAT_16},
    [9] = {"complex64", 8, FLOAT_32},
    [10] = {"complex128", 16, FLOAT_64},
    [11] = {"bool", 1, FLOAT_NONE},
    [12] = {"int8", 1, FLOAT_NONE},
    [13] = {"uint8", 1, FLOAT_NONE},
    [14] = {"int32", 4, FLOAT_NONE},
    [15] = {"bfloat16", 2, FLOAT_BF16},
    [23] = {"float8_e5m2", 1, FLOAT_E5M2},
    [24] = {"float8_e4m3fn", 1, FLOAT_E4M3FN},
    [25] = {"float8_e5m2fnuz", 1, FLOAT_E5M2FNUZ},
    [26] = {"float8_e4m3fnuz", 1, FLOAT_E4M3FNUZ},
    [27] = {"uint16", 2, FLOAT_NONE},
    [28] = {"uint32", 4, FLOAT_NONE},
    [29] = {"uint64", 8, FLOAT_NONE},
};

const TensorType *tensor_type(int number) {
  static const TensorType unknown;
  return number >= 0 && (size_t)number < LENGTH(types) ? &types[number] : &unknown;
}
