#include "memory/tensor_map.h"

#include "memory/address_map.h"

static AddressMap tensors;

Tensor *tensor_map_first_in(u64 address, u64 size) {
  return as_tensor(address_map_first_in(&tensors, address, size));
}

Tensor *tensor_map_put(u64 address, u64 size, u64 identity, TensorState state) {
  Tensor *tensor = tensor_create(address, size, identity, state);
  address_map_replace(&tensors, address, size, &tensor->base);
  return tensor;
}

void tensor_map_grow(Tensor *tensor, u64 size) { address_map_grow(&tensors, &tensor->base, size); }
void tensor_map_remove(u64 address, u64 size) { address_map_replace(&tensors, address, size, NULL); }
