#!/usr/bin/env bash
# The real Nsight Systems sees our ranges, through our NVTX client and through NVIDIA's.
source "$(dirname "$0")/../lib.sh"

apt_install libclang-dev
need_nsys
cargo test --test sdk -- --ignored
