#!/usr/bin/env bash
# kernscope-xla and its example, on the real XLA CPU plugin.
source "$(dirname "$0")/../lib.sh"

need_xla

# One at a time, since one of them compares two layers' times.
cargo test --test xla_pjrt -- --ignored --test-threads=1
