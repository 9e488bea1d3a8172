#!/usr/bin/env bash
# run.sh CORPUS [LIBFUZZER-OPTION...]: fuzzes the readers, from a folder of small traces that it adds to.
set -euo pipefail

here=$(dirname "$0")
host=$(rustc --print host-tuple)
flags=(-Cpasses=sancov-module --cfg fuzzing)
for option in level=3 inline-8bit-counters pc-table trace-compares; do
  flags+=("-Cllvm-args=-sanitizer-coverage-$option")
done
# With --target, the flags leave build scripts alone.
RUSTFLAGS="${flags[*]}" cargo run --manifest-path "$here/Cargo.toml" --target "$host" -- -timeout=20 "$@"
