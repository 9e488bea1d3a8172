#!/usr/bin/env bash
# The importers on real traces, and on fresh ones from JAX and Nsight Systems.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_nsys
need_xprof
cargo test --test importers -- --ignored
