#!/usr/bin/env bash
# candle: its BERT, with weights from the Hugging Face hub, under the tracing layer, and a training
# program under `run --sample`.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

example=$PWD/examples/candle-bert
cargo fmt --check --manifest-path "$example/Cargo.toml"
# Optimising candle-core takes minutes, and saves this run seconds.
RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver) CLIPPY_ARGS=-Dwarnings \
  cargo build --manifest-path "$example/Cargo.toml" --target-dir "$example/target" \
  --config profile.dev.package.candle-core.opt-level=0 \
  --config profile.dev.package.candle-nn.opt-level=0
export KERNSCOPE_TEST_CANDLE_BERT=$example/target/debug/kernscope-candle-bert
cargo test --test tracing_layer -- --ignored bert::
KERNSCOPE_TEST_CANDLE_TRAIN=$example/target/debug/train cargo test --test stacks -- --ignored candle::
