// Launches kernels through the CUDA driver, in NVTX ranges of its own and in ranges like XLA's.
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>

typedef void *Handle;
int cuInit(unsigned flags);
int cuDevicePrimaryCtxRetain(Handle *context, int device);
int cuCtxSetCurrent(Handle context);
int cuStreamCreate(Handle *stream, unsigned flags);
int cuMemAlloc_v2(Handle *memory, size_t bytes);
int cuMemsetD8Async(Handle memory, unsigned char value, size_t bytes, Handle stream);
int cuModuleLoadData(Handle *module, const void *image);
int cuModuleGetFunction(Handle *function, Handle module, const char *name);
int cuLaunchKernel(Handle function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                   unsigned shared_bytes, Handle stream, void **arguments, void **extra);
int cuStreamBeginCapture_v2(Handle stream, int mode);
int cuStreamEndCapture(Handle stream, Handle *graph);
int cuGraphInstantiateWithFlags(Handle *executable, Handle graph, unsigned long long flags);
int cuGraphLaunch(Handle executable, Handle stream);

static Handle stream, kernel;

static void launch(void) { cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL); }

static void launch_in(const char *range) {
  nvtxRangePushA(range);
  launch();
  nvtxRangePop();
}

static void run_thunks(void) {
  launch_in("Thunk:#name=encoder/attention/dot_general,hlo_op=gemm_fusion.1#");
  launch_in("Thunk:#name=decoder,hlo_op=fusion.2#");
}

int main(void) {
  int error = cuInit(0);
  if (error != 0) {
    printf("cuInit failed with %d\n", error);
    return 0;
  }
  Handle context, module, memory, graph, executable;
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  cuStreamCreate(&stream, 1);
  cuModuleLoadData(&module, "");
  cuModuleGetFunction(&kernel, module, "kernel");

  nvtxRangePushA("load");
  cuMemAlloc_v2(&memory, 1024);
  cuMemsetD8Async(memory, 0, 1024, stream);
  nvtxRangePop();
  for (int step = 0; step < 3; step++) {
    nvtxRangePushA("solve");
    launch();
    launch_in("smooth");
    nvtxRangePop();
  }

  // XLA runs a module's thunks once, and from then on replays them as a graph.
  nvtxRangePushA("infer");
  nvtxRangePushA("XlaModule:#prefix=jit(f),hlo_module=jit_f,program_id=1#");
  run_thunks();
  nvtxRangePushA("Thunk:#hlo_op=command_buffer#");
  cuStreamBeginCapture_v2(stream, 0);
  run_thunks();
  cuStreamEndCapture(stream, &graph);
  cuGraphInstantiateWithFlags(&executable, graph, 0);
  cuGraphLaunch(executable, stream);
  cuGraphLaunch(executable, stream);
  nvtxRangePop();
  nvtxRangePop();
  nvtxRangePop();
}
