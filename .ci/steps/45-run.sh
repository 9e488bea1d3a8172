#!/usr/bin/env bash
# `kernscope run` on unmodified programs: C against the real nsys, Python, OpenCL on PoCL, and CUDA on
# the fake driver and on the real one.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_nsys
need_pocl
need_frameworks
need_cuda
apt_install opencl-c-headers
wheel_install nvtx nvtx==0.2.13
export KERNSCOPE_TEST_PYTHON_NVTX=$TOOLS/nvtx

cargo test --test run -- --ignored
