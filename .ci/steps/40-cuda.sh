#!/usr/bin/env bash
# The CUDA back end against NVIDIA's own headers and libraries, and against recorded traces.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

# CUPTI's headers include the runtime's, which include the compiler's.
wheel_install cupti-11.8 nvidia-cuda-cupti-cu11==11.8.87 nvidia-cuda-runtime-cu11==11.8.89 nvidia-cuda-nvcc-cu11==11.8.89
wheel_install cupti-12.4 nvidia-cuda-cupti-cu12==12.4.127 nvidia-cuda-runtime-cu12==12.4.127 nvidia-cuda-nvcc-cu12==12.4.131
wheel_install cupti-12.9 nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86
wheel_install cupti-13.0 nvidia-cuda-cupti==13.0.85 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
wheel_install cupti-13.0.48 nvidia-cuda-cupti==13.0.48
wheel_install cupti-13.2 nvidia-cuda-cupti==13.2.86
wheel_install cupti-13.5 nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79
wheel_install nvml-13.0 nvidia-nvml-dev==13.0.87
wheel_install nvrtc-11.8 nvidia-cuda-nvrtc-cu11==11.8.89
conda_install cuda-driver --no-deps cuda-compat-impl=595.45.04
conda_install cuda-stub --no-deps cuda-driver-dev_linux-64=12.9.79
export KERNSCOPE_TEST_CUDA=$TOOLS

cargo test --test cuda --test nvidia -- --ignored
# cudarc looks for NVRTC under a name that the wheel lacks.
nvrtc=$TOOLS/nvrtc-11.8/nvidia/cuda_nvrtc/lib
ln -sf libnvrtc.so.11.2 "$nvrtc/libnvrtc.so"
LD_LIBRARY_PATH=$nvrtc cargo test -p kernscope-cuda-examples --test cuda_examples -- --include-ignored
