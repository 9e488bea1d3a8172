#!/usr/bin/env bash
# The README's two commands, as written. They need cargo alone.
source "$(dirname "$0")/../lib.sh"

report=$(cargo run --release -p kernscope --example transformer)
echo "$report"
grep -Eq '^ +attention +5 ' <<<"$report"

cargo test
