// Opens NVTX ranges in every form, around calls of `work`, and prints what the pushes and pops return.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

static nvtxEventAttributes_t named(int type, nvtxMessageValue_t message) {
  return (nvtxEventAttributes_t){.version = NVTX_VERSION,
                                 .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = type,
                                 .message = message};
}

void in_ranges(void (*work)(void)) {
  nvtxDomainHandle_t solver = nvtxDomainCreateA("solver");
  nvtxEventAttributes_t plain = named(NVTX_MESSAGE_TYPE_ASCII, (nvtxMessageValue_t){.ascii = "ex"});
  nvtxEventAttributes_t by_handle =
      named(NVTX_MESSAGE_TYPE_REGISTERED,
            (nvtxMessageValue_t){.registered = nvtxDomainRegisterStringA(solver, "registered")});

  printf("%d\n", nvtxRangePushA("train"));
  printf("%d\n", nvtxRangePushW(L"étape €"));
  printf("%d\n", nvtxRangePushEx(&plain));
  work();
  printf("%d\n", nvtxRangePop());
  printf("%d\n", nvtxDomainRangePushEx(solver, &by_handle));
  printf("%d\n", nvtxRangePop());  // Each domain nests by itself.
  work();
  printf("%d\n", nvtxDomainRangePop(nvtxDomainCreateW(L"solver")));
  printf("%d\n", nvtxDomainRangePop(solver));  // One too many.
  work();
  nvtxRangePop();

  nvtxRangeId_t first = nvtxRangeStartA("first"), second = nvtxRangeStartEx(&plain);
  nvtxRangeId_t third = nvtxDomainRangeStartEx(solver, &by_handle);
  nvtxMarkA("no range");
  nvtxRangeEnd(first);
  work();
  nvtxDomainRangeEnd(solver, third);
  nvtxRangeEnd(second);

  nvtxRangePushA(NULL);
  nvtxRangePushEx(NULL);
  for (int i = 0; i < 40; i++) nvtxRangePushA("deep");
  for (int i = 0; i < 42; i++) nvtxRangePop();
  nvtxDomainDestroy(solver);
  work();
}
