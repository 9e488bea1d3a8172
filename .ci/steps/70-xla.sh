#!/usr/bin/env bash
# kernscope-xla and its example, on the real XLA CPU plugin.
source "$(dirname "$0")/../lib.sh"

wheel_install xla-cpu xla-cpu-pjrt==0.0.1
export KERNSCOPE_TEST_XLA_PLUGIN=$TOOLS/xla-cpu/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so

# One at a time, since one of them compares two layers' times.
cargo test --test xla_pjrt -- --ignored --test-threads=1
