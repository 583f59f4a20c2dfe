"""AMD's HIP runtime, releases 5.2 to 10."""

from hiptrace.agent.hooks import common
from hiptrace.agent.hooks.common import DEVICE, IMPORTED, MANAGED, PINNED, POOLED, REGISTERED
from hiptrace.agent.hooks.lines import Line
from hiptrace.model.ops import Edge

_FROM_6 = "hipGetDevicePropertiesR0600"
_HANDLE_LAUNCH = "handle grid:dim3 block:dim3 params shared:32 stream"
_WORK_ITEM_LAUNCH = f"{common.FUNCTION_LAUNCH} extra _ stop_event work_items=1"
_COOPERATIVE = "cooperative=1 hides_state=1"
_MANGLED = "ModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_"
_COPY_3D = (
    "*(src_array@0 src_x@8 src_y@16 src_z@24 src@32 src_pitch@40 src_rows@56"
    " dst_array@64 dst_x@72 dst_y@80 dst_z@88 dst@96 dst_pitch@104 dst_rows@120"
    " width@128 height@136 depth@144)"
)
_COPY_3D_PEER = (
    "*(src_array@0 src_x@8 src_y@16 src_z@24 src@32 src_pitch@40 src_rows@56"
    " dst_array@72 dst_x@80 dst_y@88 dst_z@96 dst@104 dst_pitch@112 dst_rows@128"
    " width@144 height@152 depth@160)"
)
# Release 6 widened this structure's members and renumbered the memory types.
_TYPES_5, _TYPES_6 = "host_type=0 array_type=2", "host_type=1 array_type=10"
_DRIVER_3D_5 = (
    "*(src_x@0:32 src_y@4:32 src_z@8:32 src_type@16:32 src_host@24 src@32 src_pitch@48:32 src_rows@52:32"
    " dst_x@56:32 dst_y@60:32 dst_z@64:32 dst_type@72:32 dst_host@80 dst@88 dst_pitch@104:32 dst_rows@108:32"
    " width@112:32 height@116:32 depth@120:32)"
)
_DRIVER_3D_6 = (
    "*(src_x@0 src_y@8 src_z@16 src_type@32:32 src_host@40 src@48 src_pitch@64 src_rows@72"
    " dst_x@80 dst_y@88 dst_z@96 dst_type@112:32 dst_host@120 dst@128 dst_pitch@144 dst_rows@152"
    " width@160 height@168 depth@176)"
)
_SET_3D = "32(dst@0 dst_pitch@8 dst_rows@24) value:32 24(width@0 height@8 depth@16)"
_KERNEL_NODE = "*(block@0:dim3 extra@16 handle@24 grid@32:dim3 params@48 shared@56:32)"
_MEMSET_NODE = "*(dst@0 element@8:32 height@16 dst_pitch@24 value@32:32 width@40)"
_COPY_NODES = {
    "": _COPY_3D,
    "1D": "dst src width",
    "ToSymbol": "dst_symbol src width dst_x",
    "FromSymbol": "dst src_symbol width src_x",
}

# With `hides_state`, a launch has settings that its graph node will not give back.
LAUNCHES = [
    Line("hipLaunchKernel", "launch", _HANDLE_LAUNCH),
    Line("hipExtLaunchKernel", "launch", f"{_HANDLE_LAUNCH} _ stop_event launch_flags:32"),
    Line("hipLaunchCooperativeKernel", "launch", f"{_HANDLE_LAUNCH} {_COOPERATIVE}"),
    Line("hipModuleLaunchKernel", "launch", f"{common.FUNCTION_LAUNCH} extra"),
    Line("hipModuleLaunchCooperativeKernel", "launch", f"{common.FUNCTION_LAUNCH} {_COOPERATIVE}"),
    Line(f"hipExtModuleLaunchKernel _Z24hipExt{_MANGLED}j", "launch", f"{_WORK_ITEM_LAUNCH} launch_flags:32"),
    Line(f"hipHccModuleLaunchKernel _Z24hipHcc{_MANGLED}", "launch", _WORK_ITEM_LAUNCH),
    Line("hipLaunchKernelExC", "launch", f"*({common.CONFIGURATION} hides_state@48:32) handle params"),
    Line(
        "hipDrvLaunchKernelEx", "launch", f"*({common.CONFIGURATION} hides_state@48:32) function params extra"
    ),
    Line("hipConfigureCall", "configure_call", "grid:dim3 block:dim3 shared stream"),
    Line("hipSetupArgument", "setup_argument", "address size offset"),
    Line("hipLaunchByPtr", "launch_by_pointer", "handle"),
    Line("handle_item", "layout", "*(handle@0 grid@8:dim3 block@20:dim3 params@32 shared@40 stream@48)"),
    Line("function_item", "layout", common.FUNCTION_LAUNCH_ITEM),
    Line(
        "hip{LaunchCooperative,ExtLaunchMulti}KernelMultiDevice",
        "launch_list",
        "list count:32 stride=56",
        "handle_item",
    ),
    Line(
        "hipModuleLaunchCooperativeKernelMultiDevice",
        "launch_list",
        "list count:32 stride=56",
        "function_item",
    ),
]

TRANSFERS = [
    Line("hipMemcpy{,HtoD,DtoH,DtoD}", "copy", "dst src width"),
    Line("hipMemcpy{HtoD,DtoH,DtoD}Async", "copy", "dst src width stream"),
    Line("hipMemcpyAsync", "copy", "dst src width _ stream"),
    Line("hipMemcpyWithStream", "copy", "dst src width _ stream blocking=1"),
    Line("hipMemcpyPeer", "copy", "dst _ src _ width"),
    Line("hipMemcpyPeerAsync", "copy", "dst _ src _ width stream"),
    Line("hipMemcpyToSymbol", "copy", "dst_symbol src width dst_x"),
    Line("hipMemcpyToSymbolAsync", "copy", "dst_symbol src width dst_x _ stream"),
    Line("hipMemcpyFromSymbol", "copy", "dst src_symbol width src_x"),
    Line("hipMemcpyFromSymbolAsync", "copy", "dst src_symbol width src_x _ stream"),
    Line("hipMemcpy2D", "copy", "dst dst_pitch src src_pitch width height"),
    Line("hipMemcpy2DAsync", "copy", "dst dst_pitch src src_pitch width height _ stream"),
    Line("hipMemcpy3D", "copy", _COPY_3D),
    Line("hipMemcpy3DAsync", "copy", f"{_COPY_3D} stream"),
    Line("hipMemcpy3DPeer", "copy", _COPY_3D_PEER),
    Line("hipMemcpy3DPeerAsync", "copy", f"{_COPY_3D_PEER} stream"),
    *(
        Line(names, "copy", f"{structure} {stream} {types}", needs=needs)
        for needs, types, copy_3d in (
            (f"!{_FROM_6}", _TYPES_5, _DRIVER_3D_5),
            (_FROM_6, _TYPES_6, _DRIVER_3D_6),
        )
        for names, structure, stream in (
            ("hipMemcpyParam2D hipDrvMemcpy2DUnaligned", common.COPY_2D, ""),
            ("hipMemcpyParam2DAsync", common.COPY_2D, "stream"),
            ("hipDrvMemcpy3D", copy_3d, ""),
            ("hipDrvMemcpy3DAsync", copy_3d, "stream"),
        )
    ),
    Line("hipMemcpyBatchAsync", "copy_batch", f"{common.COPY_BATCH} _ stream"),
    Line("hipMemset", "memset", "dst value:32 width"),
    Line("hipMemsetAsync", "memset", "dst value:32 width stream"),
    Line("hipMemset2D", "memset", "dst dst_pitch value:32 width height"),
    Line("hipMemset2DAsync", "memset", "dst dst_pitch value:32 width height stream"),
    Line("hipMemset3D", "memset", _SET_3D),
    Line("hipMemset3DAsync", "memset", f"{_SET_3D} stream"),
    *common.memsets("hipMemset"),
]

MEMORY = [
    Line("hipMalloc hipExtMallocWithFlags", "allocate", f"out size {DEVICE}"),
    Line("hipMallocPitch hipMemAllocPitch", "allocate", f"out out_size width height {DEVICE}"),
    Line("hipMalloc3D", "allocate", f"out,out_size 24(width@0 height@8 depth@16) offset=8 {DEVICE}"),
    Line("hipMallocManaged", "allocate", f"out size {MANAGED}"),
    Line("hipHostMalloc hipHostAlloc hipMallocHost hipMemAllocHost", "allocate", f"out size {PINNED}"),
    Line("hipHostRegister", "allocate", f"address size {REGISTERED}"),
    Line("hipMallocAsync", "allocate", f"out size stream {POOLED}"),
    Line("hipMallocFromPoolAsync", "allocate", f"out size _ stream {POOLED}"),
    Line(
        "hipIpcOpenMemHandle hipMemPoolImportPointer hipExternalMemoryGetMappedBuffer",
        "allocate",
        f"out {IMPORTED}",
    ),
    Line("hipIpcGetMemHandle hipMemPoolExportPointer", "export_memory", "_ address"),
    Line("hipFree hipHostFree hipFreeHost hipHostUnregister hipIpcCloseMemHandle", "free", "address"),
    Line("hipFreeAsync", "free", "address stream"),
    Line("hipMemAddressReserve", "reserve", "out"),
    Line("hipMemCreate", "create_physical", "out"),
    Line("hipMemMap", "map", "address size _ value"),
    Line("hipMemSetAccess", "grant_access", common.GRANT_ACCESS),
    Line("hipMemUnmap", "unmap", "address size"),
    Line("hipDeviceReset", "destroy_context"),
]

# HIP 5 exports the calls for surfaces only mangled.
TEXTURES = [
    Line("hipCreateTextureObject hipTexObjectCreate", "create_texture", common.TEXTURE),
    Line("hipBindTexture{,2D,ToArray,ToMipmappedArray}", "create_texture"),
    Line("hipTexRefSet{Address,Address2D,Array,MipmappedArray}", "create_texture"),
    Line("hipDestroyTextureObject hipTexObjectDestroy", "destroy_texture", "handle"),
    Line("hipCreateSurfaceObject", "create_surface", "out"),
    Line("_Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc", "create_surface", "out"),
    Line("hipDestroySurfaceObject _Z23hipDestroySurfaceObjectP13__hip_surface", "destroy_surface", "handle"),
]

STREAMS = [
    Line("hipDeviceSynchronize hipCtxSynchronize", "sync", common.edge(Edge.DEVICE_WAIT)),
    Line("hipExecutionCtx{Synchronize,RecordEvent,WaitEvent}", "sync", common.SOME_STREAMS),
    *common.waits("hip"),
    *common.stream_values("hip"),
    Line("hipStreamDestroy", "destroy_stream", "stream"),
    Line("hipStreamBeginCapture{,ToGraph}", "begin_capture", "stream"),
    Line("hipStreamEndCapture", "end_capture", "stream"),
]

CODE = [
    Line("__hipRegisterFatBinary", "register_binary", "*(address@8)"),
    Line("__hipRegisterFunction", "register_function", "module handle"),
    Line("__hipRegisterVar", "register_variable", "module address _ name"),
    Line("__hipRegisterManagedVar", "register_managed", "module address _ name size"),
    Line("__hipUnregisterFatBinary", "unregister_binary", "module"),
    Line("hipGetFuncBySymbol", "name_kernel", "out handle"),
    Line("hipFuncSetAttribute", "name_kernel", "handle"),
    Line("hipFuncGetAttributes hipOccupancyAvailableDynamicSMemPerBlock", "name_kernel", "_ handle"),
    Line("hipOccupancyMaxActiveBlocksPerMultiprocessor{,WithFlags}", "name_kernel", "_ handle"),
    Line("hipOccupancyMaxPotentialBlockSize", "name_kernel", "_ _ handle"),
    Line("hipGraphAddKernelNode", "name_kernel", f"_ _ _ _ {_KERNEL_NODE}"),
    Line("hipGraphKernelNodeSetParams", "name_kernel", f"_ {_KERNEL_NODE}"),
    Line("hipGetSymbolAddress", "get_symbol", "_ address"),
    Line("hipModuleLoad hipLibraryLoadFromFile", "load_module_file", "out name"),
    Line("hipModuleLoad{Data,DataEx,FatBinary} hipLibraryLoadData", "load_module_image", "out address"),
    Line("hipModuleGetFunction", "get_function", "out module name"),
    # A library's kernel is a function too: hipKernelGetFunction gives back what it is given.
    Line("hipLibraryGetKernel", "get_function", "out module name in_library=1"),
    Line("hipLibraryEnumerateKernels", "list_functions", "list count:32 module"),
    Line("hipLibraryGetModule", "register_part", "out module"),
    Line("hipModuleGetGlobal hipLibraryGet{Global,Managed}", "get_variable", "out _ module name"),
    Line("hipModuleUnload hipLibraryUnload", "unload_module", "module"),
]

GRAPHS = [
    Line("kernel_node", "layout", _KERNEL_NODE),
    Line("memset_node", "layout", _MEMSET_NODE),
    Line("allocate_node", "layout", "*(size@104 address@112)"),
    Line("free_node", "layout", "*(address@0)"),
    Line("hipGraphInstantiate{,WithFlags,WithParams}", "instantiate", "out graph"),
    Line("hipGraphLaunch", "launch_graph", "exec stream"),
    Line("hipGraphExecUpdate", "update_exec", "exec graph"),
    Line("hipGraphExecChildGraphNodeSetParams", "update_exec", "exec node graph"),
    Line("hipGraphExecKernelNodeSetParams", "set_exec_node", f"exec node {_KERNEL_NODE}"),
    Line("hipGraphExecMemsetNodeSetParams", "set_exec_node", f"exec node {_MEMSET_NODE}"),
    Line("hipGraphNodeSetEnabled", "enable_node", "exec node value:32"),
    *(
        line
        for form, copy in _COPY_NODES.items()
        for line in (
            Line(f"hipGraphAddMemcpyNode{form}", "note_copy_node", f"out _ _ _ {copy}"),
            Line(f"hipGraphMemcpyNodeSetParams{form}", "note_copy_node", f"node {copy}"),
            Line(f"hipGraphExecMemcpyNodeSetParams{form}", "set_exec_node", f"exec node {copy}"),
        )
    ),
    Line("hipGraphExecDestroy", "destroy_exec", "exec"),
    Line("hipGraphClone", "clone_graph", "out graph"),
    Line("hipGraphAddChildGraphNode", "add_child_graph", "out _ _ _ graph"),
    Line("hipGraphDestroy", "forget_graph", "graph"),
    Line("hipGraphDestroyNode hipGraphNodeSetParams hipDrvGraphMemcpyNodeSetParams", "forget_node", "node"),
]

# An export with one of these in its name may change memory or order work.
_WORK = "Launch|Memcpy|Memset|Copy|Fill|MemOp|Discard|Write|Synchronize|Wait|Query|Record|Signal"
# These catch what a later release adds, too. A run names each undecoded call that it met.
THE_REST = [
    Line("/^hip(Drv)?GraphExec(.*Set|Update)/", "forget_exec", "exec"),
    Line(f"/^hip(?!.*(Node|Occupancy|CopyAttributes)).*({_WORK})/", "undecoded"),
]

LINES = common.with_per_thread_forms(
    LAUNCHES + TRANSFERS + MEMORY + TEXTURES + STREAMS + CODE + GRAPHS + THE_REST, "_spt"
)
