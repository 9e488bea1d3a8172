#!/usr/bin/env bash
# kernscope-opencl and its example, on PoCL and CLBlast.
source "$(dirname "$0")/../lib.sh"

apt_install pocl-opencl-icd ocl-icd-libopencl1 libclblast1
export POCL_CACHE_DIR=$TOOLS/pocl

cargo test --test opencl_pocl -- --ignored
