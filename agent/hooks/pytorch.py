"""The functions of PyTorch that are hooked. Their mangled names pin their signatures."""

import platform

from hiptrace.agent.hooks.lines import Line

# c10::reportMemoryUsageToProfiler, called by the allocator for each block. A free's size is negative.
ALLOCATOR = [Line("_ZN3c1027reportMemoryUsageToProfilerEPvl{mm,ll}NS_6DeviceE", "tensor", "address size")]
# device_count_ensure_non_zero, called as PyTorch starts to use GPUs, before their first operator begins.
START = [Line("_ZN3c10{4cuda,3hip}28device_count_ensure_non_zeroEv", "start_pytorch")]

# at::detail::empty_generic and empty_strided_generic, through which every device makes its tensors.
MAKERS = (
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"
    "St8optionalINS1_12MemoryFormatEE",
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetE"
    "NS1_10ScalarTypeE",
)
# torch::inductor::_reinterpret_tensor, by which compiled code reuses a tensor in another shape.
_REINTERPRET = "_ZN5torch8inductor19_reinterpret_tensorERKN2at6TensorEN3c108ArrayRefIlEES7_l"

# Each returns its tensor through a hidden first argument. arm64 has a register for that, which no hook keeps.
TENSORS = (
    [Line(" ".join(MAKERS), "make_tensor", "out"), Line(_REINTERPRET, "view_tensor", "out")]
    if platform.machine() == "x86_64"
    else []
)
