#!/usr/bin/env bash
# Programs with no annotations, recorded by the real JAX and PyTorch, against their own timers.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_frameworks
# One at a time, since they compare times.
cargo test --test frameworks -- --ignored --test-threads=1
