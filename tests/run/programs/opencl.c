// Runs a kernel on queues that have profiling off, and checks its result.
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <nvtx3/nvToolsExt.h>

int main(void) {
  const char *source = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }";
  cl_platform_id platform;
  cl_device_id device;
  clGetPlatformIDs(1, &platform, NULL);
  clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL);
  cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
  cl_command_queue queue = clCreateCommandQueue(context, device, 0, NULL);
  cl_command_queue other = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
  cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
  clBuildProgram(program, 1, &device, "", NULL, NULL);
  cl_kernel twice = clCreateKernel(program, "twice", NULL);

  int values[64] = {0}, one = 1, five = 5;
  size_t count = 64, origin[3] = {0, 0, 0}, region[3] = {sizeof(int), 1, 1};
  cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof values, NULL, NULL);
  clSetKernelArg(twice, 0, sizeof buffer, &buffer);

  nvtxRangePushA("load");
  clEnqueueFillBuffer(queue, buffer, &one, sizeof one, 0, sizeof values, 0, NULL, NULL);
  clEnqueueWriteBufferRect(queue, buffer, CL_TRUE, origin, origin, region, 0, 0, 0, 0, &five, 0, NULL, NULL);
  nvtxRangePop();

  nvtxRangePushA("solve");
  cl_event last;
  for (int step = 0; step < 3; step++) {
    clEnqueueNDRangeKernel(queue, twice, 1, NULL, &count, NULL, 0, NULL, step == 2 ? &last : NULL);
  }
  // A command that is refused has no operation.
  if (clEnqueueNDRangeKernel(queue, twice, 9, NULL, &count, NULL, 0, NULL, NULL) == CL_SUCCESS) return 1;
  if (clWaitForEvents(1, &last) != CL_SUCCESS || clReleaseEvent(last) != CL_SUCCESS) return 1;
  nvtxRangePop();

  nvtxRangePushA("read");
  clEnqueueReadBuffer(other, buffer, CL_FALSE, 0, sizeof values, values, 0, NULL, NULL);
  clEnqueueReadBuffer(other, buffer, CL_FALSE, 0, sizeof values, values, 0, NULL, NULL);
  clFinish(other);
  nvtxRangePop();

  clReleaseCommandQueue(queue);
  clReleaseCommandQueue(other);
  clReleaseContext(context);
  return values[0] == 40 && values[63] == 8 ? 0 : 1;
}
