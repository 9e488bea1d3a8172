#!/usr/bin/env bash
# The real Nsight Systems sees each poll of a future.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_nsys
cargo test --test tracing_layer -- --ignored nsight::
