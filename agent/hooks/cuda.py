"""NVIDIA's driver library, under any CUDA or HIP runtime. Names and layouts need CUDA 12.4 or later."""

from hiptrace.agent.hooks import common
from hiptrace.agent.hooks.common import DEVICE, IMPORTED, MANAGED, PINNED, POOLED, REGISTERED
from hiptrace.agent.hooks.lines import Line
from hiptrace.model.ops import Edge

_TYPES = "host_type=1 array_type=3"
_COPY_3D = (
    "*(src_x@0 src_y@8 src_z@16 src_type@32:32 src_host@40 src@48 src_pitch@72 src_rows@80"
    " dst_x@88 dst_y@96 dst_z@104 dst_type@120:32 dst_host@128 dst@136 dst_pitch@160 dst_rows@168"
    f" width@176 height@184 depth@192) {_TYPES}"
)
_KERNEL_MEMBERS = "function@0 grid@8:dim3 block@20:dim3 shared@32:32 params@40 extra@48"
_KERNEL_NODE = f"*({_KERNEL_MEMBERS} handle@56 context@64)"
_MEMSET_NODE = "*(dst@0 dst_pitch@8 value@16:32 element@20:32 width@24 height@32)"

LAUNCHES = [
    Line("cuLaunchKernel", "launch", f"{common.FUNCTION_LAUNCH} extra"),
    Line("cuLaunchKernelEx", "launch", f"*({common.CONFIGURATION}) function params extra"),
    Line("cuLaunchCooperativeKernel", "launch", f"{common.FUNCTION_LAUNCH} cooperative=1"),
    Line("function_item", "layout", common.FUNCTION_LAUNCH_ITEM),
    Line("cuLaunchCooperativeKernelMultiDevice", "launch_list", "list count:32 stride=56", "function_item"),
]

TRANSFERS = [
    Line("cuMemcpy cuMemcpy{HtoD,DtoH,DtoD}_v2", "copy", "dst src width"),
    Line("cuMemcpyAsync cuMemcpy{HtoD,DtoH,DtoD}Async_v2", "copy", "dst src width stream"),
    Line("cuMemcpyPeer", "copy", "dst _ src _ width"),
    Line("cuMemcpyPeerAsync", "copy", "dst _ src _ width stream"),
    Line("cuMemcpy2D{,Unaligned}_v2", "copy", f"{common.COPY_2D} {_TYPES}"),
    Line("cuMemcpy2DAsync_v2", "copy", f"{common.COPY_2D} stream {_TYPES}"),
    Line("cuMemcpy3D{_v2,Peer}", "copy", _COPY_3D),
    Line("cuMemcpy3D{Async_v2,PeerAsync}", "copy", f"{_COPY_3D} stream"),
    Line("cuMemcpyBatchAsync", "copy_batch", f"{common.COPY_BATCH} _ stream"),
    Line("cuMemcpyBatchAsync_v2", "copy_batch", f"{common.COPY_BATCH} stream"),
    *common.memsets("cuMemset", "_v2"),
]

MEMORY = [
    Line("cuMemAlloc_v2", "allocate", f"out size {DEVICE}"),
    Line("cuMemAllocPitch_v2", "allocate", f"out out_size width height {DEVICE}"),
    Line("cuMemAllocManaged", "allocate", f"out size {MANAGED}"),
    Line("cuMemAllocHost_v2 cuMemHostAlloc", "allocate", f"out size {PINNED}"),
    Line("cuMemHostRegister_v2", "allocate", f"address size {REGISTERED}"),
    Line("cuMemAllocAsync", "allocate", f"out size stream {POOLED}"),
    Line("cuMemAllocFromPoolAsync", "allocate", f"out size _ stream {POOLED}"),
    Line(
        "cuIpcOpenMemHandle{,_v2} cuMemPoolImportPointer cuExternalMemoryGetMappedBuffer",
        "allocate",
        f"out {IMPORTED}",
    ),
    Line("cuIpcGetMemHandle cuMemPoolExportPointer", "export_memory", "_ address"),
    Line("cuMemFree_v2 cuMemFreeHost cuMemHostUnregister cuIpcCloseMemHandle", "free", "address"),
    Line("cuMemFreeAsync", "free", "address stream"),
    Line("cuMemAddressReserve", "reserve", "out"),
    Line("cuMemCreate", "create_physical", "out"),
    Line("cuMulticastAddDevice", "multicast", "value"),
    Line("cuMemMap", "map", "address size _ value"),
    Line("cuMemSetAccess", "grant_access", common.GRANT_ACCESS),
    Line("cuMemUnmap", "unmap", "address size"),
    Line("cuCtxDestroy{,_v2} cuDevicePrimaryCtxReset{,_v2}", "destroy_context"),
    Line("cuDevicePrimaryCtxRelease{,_v2}", "release_device", "value:32"),
]

TEXTURES = [
    Line("cuTexObjectCreate", "create_texture", common.TEXTURE),
    Line("cuTexRefSet{Address_v2,Address2D_v3,Array,MipmappedArray}", "create_texture"),
    Line("cuTexObjectDestroy", "destroy_texture", "handle"),
    Line("cuSurfObjectCreate", "create_surface", "out"),
    Line("cuSurfRefSetArray", "create_surface"),
    Line("cuSurfObjectDestroy", "destroy_surface", "handle"),
]

STREAMS = [
    Line("cuCtxSynchronize{,_v2}", "sync", common.edge(Edge.DEVICE_WAIT)),
    Line("cu{,Green}Ctx{RecordEvent,WaitEvent}", "sync", common.SOME_STREAMS),
    *common.waits("cu"),
    *common.stream_values("cu", "{,_v2}"),
    Line("cuStreamDestroy{,_v2}", "destroy_stream", "stream"),
    Line("cuStreamBeginCapture{,_v2,ToGraph}", "begin_capture", "stream"),
    Line("cuStreamEndCapture", "end_capture", "stream"),
]

CODE = [
    Line("cuModuleLoad{Data,DataEx,FatBinary} cuLibraryLoadData", "register_image", "out address"),
    Line("cuModuleLoad cuLibraryLoadFromFile", "load_module_file", "out name"),
    Line("cuLibraryGetModule", "register_part", "out module"),
    Line("cuKernelGetFunction", "get_library_function", "out handle"),
    Line("cuModuleGetGlobal_v2 cuLibraryGet{Global,Managed}", "get_variable", "out _ module name"),
    Line("cuModuleUnload cuLibraryUnload", "unload_module", "module"),
]

GRAPHS = [
    Line("kernel_node", "layout", _KERNEL_NODE),
    Line("copy_node", "layout", _COPY_3D),
    Line("memset_node", "layout", _MEMSET_NODE),
    Line("cuGraphInstantiate{,_v2}", "instantiate", "out graph"),
    Line("cuGraphInstantiateWithFlags", "instantiate", "out graph launch_flags"),
    Line("cuGraphInstantiateWithParams", "instantiate", "out graph *(launch_flags@0)"),
    Line("cuGraphLaunch", "launch_graph", "exec stream"),
    Line("cuGraphExecUpdate{,_v2}", "update_exec", "exec graph"),
    Line("cuGraphExecChildGraphNodeSetParams", "update_exec", "exec node graph"),
    Line("cuGraphExecKernelNodeSetParams", "set_exec_node", f"exec node *({_KERNEL_MEMBERS})"),
    Line("cuGraphExecKernelNodeSetParams_v2", "set_exec_node", f"exec node {_KERNEL_NODE}"),
    Line("cuGraphExecMemcpyNodeSetParams", "set_exec_node", f"exec node {_COPY_3D}"),
    Line("cuGraphExecMemsetNodeSetParams", "set_exec_node", f"exec node {_MEMSET_NODE}"),
    Line("cuGraphNodeSetEnabled", "enable_node", "exec node value:32"),
    Line("cuGraphExecDestroy", "destroy_exec", "exec"),
    Line("cuGraphClone", "clone_graph", "out graph"),
    Line("cuGraphAddChildGraphNode", "add_child_graph", "out _ _ _ graph"),
    Line("cuGraphDestroy", "forget_graph", "graph"),
    Line("cuGraphDestroyNode", "forget_node", "node"),
]

THE_REST = [
    Line("/^cuGraphExec(.*Set|Update)/", "forget_exec", "exec"),
    Line("/^cu(Memcpy|Memset|Launch|StreamBatchMemOp|MemBatchDecompress|MemDiscard)/", "undecoded"),
]

LINES = common.with_per_thread_forms(
    LAUNCHES + TRANSFERS + MEMORY + TEXTURES + STREAMS + CODE + GRAPHS + THE_REST, "{_ptsz,_ptds}"
)
