// The runtime's functions that the agent calls itself.
#pragma once

// Our name for each, then HIP's and CUDA's; "" where there is none. Where the two take different arguments,
// only the back ends may call it.
// clang-format off
#define SERVICES(X) \
  X(PEEK_ERROR, "hipPeekAtLastError", "") \
  X(CLEAR_ERROR, "hipGetLastError", "") \
  X(ERROR_NAME, "hipGetErrorName", "cuGetErrorName") \
  X(VERSION, "hipRuntimeGetVersion", "cuDriverGetVersion") \
  X(GET_DEVICE, "hipGetDevice", "cuCtxGetDevice") \
  X(SET_DEVICE, "hipSetDevice", "") \
  X(GET_CONTEXT, "", "cuCtxGetCurrent") \
  X(SET_CONTEXT, "", "cuCtxSetCurrent") \
  X(CONTEXT_STATE, "", "cuDevicePrimaryCtxGetState") \
  X(DEVICE_NAME, "hipDeviceGetName", "cuDeviceGetName") \
  X(DEVICE_ATTRIBUTE, "hipDeviceGetAttribute", "cuDeviceGetAttribute") \
  X(DEVICE_PROPERTIES, "hipGetDeviceProperties", "") \
  X(STREAM_OWNER, "hipGetStreamDeviceId", "cuStreamGetCtx") \
  X(STREAM_CREATE, "hipStreamCreateWithPriority", "cuStreamCreate") \
  X(STREAM_FLAGS, "hipStreamGetFlags", "cuStreamGetFlags") \
  X(STREAM_QUERY, "hipStreamQuery", "cuStreamQuery") \
  X(STREAM_SYNCHRONIZE, "hipStreamSynchronize", "") \
  X(STREAM_CALLBACK, "hipStreamAddCallback", "cuStreamAddCallback") \
  X(EVENT_CREATE, "hipEventCreateWithFlags", "cuEventCreate") \
  X(EVENT_RECORD, "hipEventRecord", "cuEventRecord") \
  X(EVENT_QUERY, "hipEventQuery", "cuEventQuery") \
  X(EVENT_WAIT, "hipStreamWaitEvent", "cuStreamWaitEvent") \
  X(IS_CAPTURING, "hipStreamIsCapturing", "cuStreamIsCapturing") \
  X(CAPTURE_INFO, "hipStreamGetCaptureInfo_v2", "cuStreamGetCaptureInfo_v2") \
  X(EXCHANGE_CAPTURE_MODE, "hipThreadExchangeStreamCaptureMode", "cuThreadExchangeStreamCaptureMode") \
  X(ALLOCATE, "hipMalloc", "cuMemAlloc_v2") \
  X(ALLOCATE_PINNED, "hipHostMalloc", "cuMemHostAlloc") \
  X(POINTER_ATTRIBUTES, "hipPointerGetAttributes", "cuPointerGetAttributes") \
  X(ADDRESS_RANGE, "hipMemGetAddressRange", "cuMemGetAddressRange_v2") \
  X(COPY, "hipMemcpyAsync", "cuMemcpyAsync") \
  X(SET_8, "hipMemsetD8Async", "cuMemsetD8Async") \
  X(SET_16, "hipMemsetD16Async", "cuMemsetD16Async") \
  X(SET_32, "hipMemsetD32Async", "cuMemsetD32Async") \
  X(SYMBOL_ADDRESS, "hipGetSymbolAddress", "") \
  X(REGISTER_VARIABLE, "__hipRegisterVar", "") \
  X(SYMBOL_SIZE, "hipGetSymbolSize", "") \
  X(LOAD_MODULE, "hipModuleLoadData", "cuModuleLoadData") \
  X(GET_FUNCTION, "hipModuleGetFunction", "cuModuleGetFunction") \
  X(GET_VARIABLE, "hipModuleGetGlobal", "cuModuleGetGlobal_v2") \
  X(LIBRARY_VARIABLE, "hipLibraryGetGlobal", "cuLibraryGetGlobal") \
  X(LIBRARY_KERNEL_COUNT, "hipLibraryGetKernelCount", "") \
  X(LOAD_KERNEL, "hipFuncGetAttributes", "") \
  X(LAUNCH_FUNCTION, "hipModuleLaunchKernel", "cuLaunchKernel") \
  X(LAUNCH_OTHER, "hipLaunchKernel", "cuLaunchKernelEx") \
  X(FUNCTION_NAME, "hipKernelNameRef", "cuFuncGetName") \
  X(HANDLE_NAME, "hipKernelNameRefByPtr", "cuKernelGetName") \
  X(HANDLE_FUNCTION, "hipGetFuncBySymbol", "cuKernelGetFunction") \
  X(FUNCTION_PARAMETER, "hipKernelGetParamInfo", "cuFuncGetParamInfo") \
  X(HANDLE_PARAMETER, "", "cuKernelGetParamInfo") \
  X(FUNCTION_ATTRIBUTE, "", "cuFuncGetAttribute") \
  X(FUNCTION_MODULE, "", "cuFuncGetModule") \
  X(HANDLE_MODULE, "", "cuKernelGetLibrary") \
  X(GRAPH_NODES, "hipGraphGetNodes", "cuGraphGetNodes") \
  X(GRAPH_EDGES, "hipGraphGetEdges", "cuGraphGetEdges_v2") \
  X(GRAPH_CLONE, "hipGraphClone", "cuGraphClone") \
  X(GRAPH_DESTROY, "hipGraphDestroy", "cuGraphDestroy") \
  X(ADD_KERNEL_NODE, "hipGraphAddKernelNode", "cuGraphAddKernelNode_v2") \
  X(ADD_EDGES, "hipGraphAddDependencies", "cuGraphAddDependencies") \
  X(ADD_TYPED_EDGES, "", "cuGraphAddDependencies_v2") \
  X(REMOVE_EDGES, "hipGraphRemoveDependencies", "cuGraphRemoveDependencies_v2") \
  X(INSTANTIATE, "hipGraphInstantiateWithFlags", "cuGraphInstantiateWithFlags") \
  X(EXEC_DESTROY, "hipGraphExecDestroy", "cuGraphExecDestroy") \
  X(NODE_TYPE, "hipGraphNodeGetType", "cuGraphNodeGetType") \
  X(NODE_IN_CLONE, "hipGraphNodeFindInClone", "cuGraphNodeFindInClone") \
  X(NODE_CHILD, "hipGraphChildGraphNodeGetGraph", "cuGraphChildGraphNodeGetGraph") \
  X(NODE_KERNEL, "hipGraphKernelNodeGetParams", "cuGraphKernelNodeGetParams_v2") \
  X(NODE_ATTRIBUTE, "hipGraphKernelNodeGetAttribute", "cuGraphKernelNodeGetAttribute") \
  X(NODE_COPY, "", "cuGraphMemcpyNodeGetParams") \
  X(NODE_MEMSET, "hipGraphMemsetNodeGetParams", "cuGraphMemsetNodeGetParams") \
  X(NODE_ALLOCATE, "hipGraphMemAllocNodeGetParams", "") \
  X(NODE_FREE, "hipGraphMemFreeNodeGetParams", "") \
  X(NODE_HOST, "hipGraphHostNodeGetParams", "cuGraphHostNodeGetParams")
// clang-format on

#define SERVICE_ID(id, hip, cuda) id,
typedef enum { SERVICES(SERVICE_ID) SERVICE_COUNT } Service;
