// A CUDA program that knows nothing of kernscope. Its first NVTX call comes before CUDA is initialised.
#include <nvtx3/nvToolsExt.h>

__global__ void scale(float *values, float factor) {
  values[blockIdx.x * blockDim.x + threadIdx.x] *= factor;
}

__global__ void shift(float *values) { values[blockIdx.x * blockDim.x + threadIdx.x] += 1; }

int main() {
  const int blocks = 1024, threads = 256;
  float *values;
  nvtxRangePushA("load");
  cudaMalloc(&values, blocks * threads * sizeof(float));
  cudaMemset(values, 0, blocks * threads * sizeof(float));
  nvtxRangePop();

  for (int step = 0; step < 5; step++) {
    nvtxRangePushA("solve");
    scale<<<blocks, threads>>>(values, 2);
    nvtxRangePushA("shift");
    shift<<<blocks, threads>>>(values);
    nvtxRangePop();
    nvtxRangePop();
  }

  float first;
  cudaMemcpy(&first, values, sizeof first, cudaMemcpyDeviceToHost);
  return first == 31 ? 0 : 1;
}
