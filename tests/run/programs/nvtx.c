// Uses each part of NVTX. An argument chooses a misuse instead.
#define _GNU_SOURCE
#include <locale.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static nvtxEventAttributes_t named(const char *name) {
  nvtxEventAttributes_t attributes = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
  attributes.message.ascii = name;
  return attributes;
}

static void leaf(const char *name) {
  nvtxRangePushA(name);
  nvtxRangePop();
}

static void *load(void *handed_over) {
  nvtxNameOsThreadA(gettid(), "a loader thread with a long name");
  nvtxRangeEnd(*(nvtxRangeId_t *)handed_over);
  nvtxRangePushA("loader");
  leaf("read");
  leaf("read");
  nvtxRangePop();
  return NULL;
}

static void use_everything(void) {
  nvtxDomainHandle_t blas = nvtxDomainCreateA("blas");
  nvtxDomainNameCategoryA(blas, 7, "math");
  nvtxEventAttributes_t gemm = named(NULL);
  gemm.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  gemm.message.registered = nvtxDomainRegisterStringA(blas, "gemm");
  gemm.colorType = NVTX_COLOR_ARGB;
  gemm.color = 0xFF123456;
  gemm.category = 7;
  gemm.payloadType = NVTX_PAYLOAD_TYPE_INT32;
  gemm.payload.iValue = -4096;

  for (int step = 0; step < 3; step++) {
    char name[16];
    snprintf(name, sizeof name, "step %d", step);
    nvtxRangePushA(name);
    nvtxRangePushA("forward");
    for (int call = 0; call < 2; call++) {
      nvtxDomainRangePushEx(blas, &gemm);
      nvtxDomainRangePop(blas);
    }
    nvtxRangePop();
    nvtxRangePushW(L"ünïcode/wide");
    nvtxRangePop();
    nvtxMarkA("checkpoint");
    nvtxRangePop();
  }

  leaf("aten::add, seq = 1, op_id = 5, sizes = [[8], [8]]");
  leaf("aten::add, seq = 2, op_id = 6, sizes = [[8], [8]]");

  nvtxRangeId_t epoch = nvtxRangeStartA("epoch");
  leaf("nested");
  nvtxRangeEnd(epoch);

  // Each domain has its own stack, so ranges of two domains may cross.
  nvtxEventAttributes_t outlasts = named("outlasts");
  nvtxRangePushA("crossing");
  nvtxDomainRangePushEx(blas, &outlasts);
  nvtxRangePop();
  leaf("late");
  nvtxDomainRangePop(blas);

  pthread_t loader;
  nvtxRangeId_t handed_over = nvtxRangeStartA("handed over");
  pthread_create(&loader, NULL, load, &handed_over);
  pthread_join(loader, NULL);
  nvtxMarkA("checkpoint");
}

static void leave_unbalanced(void) {
  nvtxRangePop();
  nvtxRangeEnd(12345);
  nvtxRangePushA("open");
  nvtxDomainRangePop(nvtxDomainCreateA("other"));
}

static void serve(void) {
  for (int request = 0; request < 5000; request++) {
    char name[32];
    snprintf(name, sizeof name, "request %d", request);
    leaf(name);
  }
  nvtxRangeId_t in_flight[500];
  for (int at = 0; at < 500; at++) in_flight[at] = nvtxRangeStartA("in flight");
  for (int at = 0; at < 500; at++) nvtxRangeEnd(in_flight[at]);
  leaf("shutdown");
}

int main(int count, char **arguments) {
  setlocale(LC_ALL, "C.UTF-8");
  if (count == 1) {
    use_everything();
  } else if (strcmp(arguments[1], "unbalanced") == 0) {
    leave_unbalanced();
  } else {
    serve();
  }
}
