// Runs a few operators on the CPU under the observer, and gives a transcript for observer.py to check.
// Headers that do not match the library show here as a crash or as nonsense, and not in the traced program.
#include <ATen/ops/empty.h>

#include "observer.cpp"

namespace {

std::string transcript;

void add(const std::string &text) { transcript += text + " "; }

void add_tensor(const std::string &label, const ObservedTensor *tensor) {
  add(label + ":" + std::to_string(tensor->type) + "@" + std::to_string(tensor->address - tensor->storage) +
      "/" + std::to_string(tensor->storage_size));
  for (int64_t axis = 0; axis < tensor->rank; axis++)
    add(std::to_string(tensor->shape[axis]) + "*" + std::to_string(tensor->strides[axis]));
}

const Listener kScribe = {[](const void *, RangeKind kind, const char *name) {
                            return add(std::to_string(kind) + "<" + name), true;
                          },
                          [](const ObservedTensor *tensor, const char *name, Access access) {
                            add_tensor(name + std::string(access == ACCESS_READ ? "" : "!"), tensor);
                          },
                          [](const void *, const ObservedTensor *tensor) { add_tensor("result", tensor); },
                          [](const void *) { add(">"); },
                          [](uint64_t, uint64_t) { add("made"); },
                          [](uint64_t, uint64_t) { add("runs"); }};

}  // namespace

extern "C" __attribute__((visibility("default"))) const char *hiptrace_trial() {
  at::Tensor a = at::empty({3, 4}, at::kFloat).fill_(1).slice(0, 1), b = at::empty({4}, at::kFloat).fill_(2);
  hiptrace_observe(&kScribe, DETAIL_OPERATORS);
  hiptrace_observe(&kScribe, DETAIL_TENSORS);
  a.mul_(b);
  add("|");
  b.requires_grad_().sum().backward();
  hiptrace_observe(&kScribe, DETAIL_NONE);
  a.neg_();
  return transcript.c_str();
}
