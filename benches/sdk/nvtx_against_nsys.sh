#!/usr/bin/env bash
# What an NVTX range from C costs under `kernscope run` and under the real nsys. It fails if ours is
# more than 1/8 of theirs.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../.ci/lib.sh"

need_nsys
kernscope=${KERNSCOPE_BENCH_COMMAND:-${CARGO_TARGET_DIR:-target}/release/kernscope}
[[ -v KERNSCOPE_BENCH_COMMAND ]] || cargo build -q --release -p kernscope-cli
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cc -O2 -isystem "${KERNSCOPE_TEST_NSYS%/*}/nvtx/include" benches/sdk/nvtx_range.c -o "$scratch/ranges" -ldl

# Many short runs, so that both tools meet a quiet moment of a shared machine.
for _ in {1..15}; do
  "$kernscope" run -o "$scratch/run.kscope" -- "$scratch/ranges" | sed -n 's/^ns/ours/p'
  # A range that was dropped would be cheap.
  "$kernscope" report "$scratch/run.kscope" | grep -E '^ +attention +220,000 ' >/dev/null
  "$KERNSCOPE_TEST_NSYS" profile --trace=nvtx --sample=none --cpuctxsw=none -f true -o "$scratch/out" \
    "$scratch/ranges" | sed -n 's/^ns/nsys/p'
done | awk '
  { for (at = 2; at <= 3; at++) if (!(($1, at) in least) || $at < least[$1, at]) least[$1, at] = $at }
  END {
    for (at = 2; at <= 3; at++) {
      ratio = least["nsys", at] / least["ours", at]
      printf "%-10s  kernscope %5.1f ns  nsys %5.1f ns  1/%.1f (target 1/8)\n",
        at == 2 ? "plain" : "registered", least["ours", at], least["nsys", at], ratio
      if (ratio < 8) failed = 1
    }
    exit failed
  }'
