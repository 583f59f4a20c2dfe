// Follows PyTorch's operators through the callbacks that its own profiler uses. It is built against the
// headers of the traced program's PyTorch. It only reads, and keeps no reference to any tensor.
#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>
#include <ATen/record_function.h>

#include <atomic>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "observer.h"

namespace {

const Listener *listener;

struct Parameter {
  std::string name;
  Access access;
};

struct Signature {
  size_t key;
  std::vector<Parameter> parameters;
};

const Signature *read_signature(const at::RecordFunction &call, size_t key) {
  auto schema = call.operator_schema();
  if (!schema) return nullptr;
  auto *signature = new Signature{key, {}};
  for (const auto &argument : schema->arguments()) {
    bool written = argument.alias_info() && argument.alias_info()->isWrite();
    Access access = !written ? ACCESS_READ : argument.is_out() ? ACCESS_OUT : ACCESS_CHANGED;
    signature->parameters.push_back({argument.name(), access});
  }
  return signature;
}

// Asking for a schema copies it, which takes longer than most operators do. So each is kept, in a table that
// needs no lock and so survives a fork. NULL for a range that is no operator.
const Signature *signature_of(const at::RecordFunction &call) {
  constexpr size_t kSlots = 1 << 15, kProbes = 64;
  static std::atomic<const Signature *> table[kSlots];
  std::hash<std::string_view> hash;
  size_t key = hash(call.name()) + 31 * hash(call.overload_name()) + call.inputs().size();
  for (size_t probe = 0; probe < kProbes; probe++) {
    auto &slot = table[(key + probe) % kSlots];
    const Signature *found = slot.load(std::memory_order_acquire);
    if (!found) {
      const Signature *fresh = read_signature(call, key);
      if (!fresh || slot.compare_exchange_strong(found, fresh)) return fresh;
      delete fresh;  // Another thread took the slot, and `found` is now its entry.
    }
    if (found && found->key == key) return found;
  }
  return nullptr;
}

// Asking any other kind of tensor for its sizes or its data may throw, warn or run Python code.
bool is_plain(const c10::TensorImpl &tensor) {
  constexpr c10::DispatchKeySet kWrappers({c10::DispatchKey::Python, c10::DispatchKey::Functionalize,
                                           c10::DispatchKey::NestedTensor, c10::DispatchKey::ZeroTensor,
                                           c10::DispatchKey::FuncTorchBatched,
                                           c10::DispatchKey::FuncTorchGradWrapper});
  return !tensor.key_set().has_any(kWrappers) && !tensor.has_symbolic_sizes_strides() &&
         tensor.has_storage() && !tensor.is_meta();
}

template <class Visit>
void each_tensor(const c10::IValue &value, const Visit &visit) {
  if (value.isList()) {
    for (const auto &item : value.toListRef()) each_tensor(item, visit);
  } else if (value.isTensor() && value.toTensor().defined()) {
    const c10::TensorImpl &tensor = *value.toTensor().unsafeGetTensorImpl();
    if (!is_plain(tensor)) return visit(static_cast<ObservedTensor *>(nullptr));
    // An empty tensor may be resized within its storage, in a shape that is not known yet.
    if (!tensor.numel())
      return tensor.storage().nbytes() ? visit(static_cast<ObservedTensor *>(nullptr)) : void();
    auto storage = reinterpret_cast<uint64_t>(tensor.storage().data());
    ObservedTensor observed = {storage + tensor.storage_offset() * tensor.itemsize(),
                               storage,
                               tensor.storage().nbytes(),
                               static_cast<int>(value.toTensor().scalar_type()),
                               tensor.dim(),
                               tensor.sizes().data(),
                               tensor.strides().data()};
    if (storage) visit(&observed);
  }
}

void report_arguments(const at::RecordFunction &call, const Signature &signature) try {
  // A boxed call shows its whole stack, of which the arguments are the top.
  auto inputs = call.inputs();
  if (inputs.size() < signature.parameters.size()) return listener->argument(nullptr, "", ACCESS_CHANGED);
  const c10::IValue *input = inputs.end() - signature.parameters.size();
  for (const Parameter &parameter : signature.parameters)
    each_tensor(*input++,
                [&](auto *tensor) { listener->argument(tensor, parameter.name.c_str(), parameter.access); });
} catch (const std::exception &) {
  listener->argument(nullptr, "", ACCESS_CHANGED);
}

// PyTorch would print a warning for an exception that leaves a callback. Losing a fact is the lesser harm.
std::unique_ptr<at::ObserverContext> enter_function(const at::RecordFunction &call) try {
  if (call.seqNr() >= 0 && !call.forwardThreadId())
    listener->node_made(at::RecordFunction::currentThreadId(), call.seqNr());
  if (std::string_view(call.name()).rfind("autograd::engine::evaluate_function", 0) == 0) {
    listener->enter(&call, RANGE_ENGINE, call.name());
    return nullptr;
  }
  const Signature *signature = signature_of(call);
  if (!signature || !listener->enter(&call, RANGE_OPERATOR, call.name())) return nullptr;
  report_arguments(call, *signature);
  return nullptr;
} catch (const std::exception &) {
  return nullptr;
}

std::unique_ptr<at::ObserverContext> enter_node(const at::RecordFunction &call) {
  listener->enter(&call, RANGE_NODE, call.name());
  if (call.seqNr() >= 0) listener->node_runs(call.forwardThreadId(), call.seqNr());
  return nullptr;
}

void leave(const at::RecordFunction &call, at::ObserverContext *) {
  try {
    for (const auto &output : call.outputs())
      each_tensor(output, [&](auto *tensor) { listener->result(&call, tensor); });
  } catch (const std::exception &) {
  }
  listener->leave(&call);
}

}  // namespace

// Nodes have a callback of their own, as asking for their inputs would copy each gradient's handle.
extern "C" __attribute__((visibility("default"))) void hiptrace_observe(const Listener *given,
                                                                        Detail detail) {
  static std::vector<at::CallbackHandle> &handles = *new std::vector<at::CallbackHandle>;
  for (auto handle : std::exchange(handles, {})) at::removeCallback(handle);
  if (detail == DETAIL_NONE) return;
  listener = given;
  handles = {at::addGlobalCallback(at::RecordFunctionCallback(enter_function, leave)
                                       .needsInputs(detail == DETAIL_TENSORS)
                                       .needsOutputs(detail == DETAIL_TENSORS)
                                       .scopes({at::RecordScope::FUNCTION})),
             at::addGlobalCallback(
                 at::RecordFunctionCallback(enter_node, leave).scopes({at::RecordScope::BACKWARD_FUNCTION}))};
}
