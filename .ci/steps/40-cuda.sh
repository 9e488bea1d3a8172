#!/usr/bin/env bash
# The CUDA back end against NVIDIA's own headers and libraries, and against recorded traces.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_cuda

cargo test --test cuda --test nvidia -- --ignored
# cudarc looks for NVRTC under a name that the wheel lacks.
nvrtc=$TOOLS/nvrtc-11.8/nvidia/cuda_nvrtc/lib
ln -sf libnvrtc.so.11.2 "$nvrtc/libnvrtc.so"
LD_LIBRARY_PATH=$nvrtc cargo test -p kernscope-cuda-examples --test cuda_examples -- --include-ignored
