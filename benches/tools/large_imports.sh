#!/usr/bin/env bash
# Installs simdjson and xprof-rs, and benchmarks `kernscope report` on large imports beside them.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../.ci/lib.sh"

venv_install import-peers pysimdjson==7.0.2 xprof-rs==0.1.3
cargo build --release -p kernscope-cli
peers=$TOOLS/import-peers/bin
"$peers/python" benches/tools/large_imports.py target/release/kernscope "$peers/xprof-rs" \
  ../shared/traces target/large-imports
