#!/usr/bin/env bash
# Installs simdjson and xprof-rs, and benchmarks `kernscope report` on large imports beside them.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../.ci/lib.sh"

venv_install import-peers pysimdjson==7.0.2 xprof-rs==0.1.3
[[ -v KERNSCOPE_BENCH_COMMAND ]] || cargo build --release -p kernscope-cli
kernscope=${KERNSCOPE_BENCH_COMMAND:-target/release/kernscope}
peers=$TOOLS/import-peers/bin
"$peers/python" benches/tools/large_imports.py "$kernscope" "$peers/xprof-rs" \
  ../shared/traces target/large-imports
