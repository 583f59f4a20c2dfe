// A tool of the user's own, for NVTX_INJECTION64_PATH.
#include <stdio.h>

int InitializeInjectionNvtx2(void *export_table) { return export_table && puts("the user's tool") > 0; }
