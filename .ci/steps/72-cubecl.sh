#!/usr/bin/env bash
# kernscope-cubecl, a workspace of its own, on Mesa's software Vulkan.
source "$(dirname "$0")/../lib.sh"

apt_install mesa-vulkan-drivers libvulkan1
cd profiler-cubecl || exit
cargo fmt --check

# Clippy is the compiler here, so that CubeCL is built once and not checked as well.
RUSTC_WORKSPACE_WRAPPER=$(command -v clippy-driver)
export RUSTC_WORKSPACE_WRAPPER CLIPPY_ARGS=-Dwarnings
cargo build --all-targets
cargo test --lib --tests -- --include-ignored
cargo test --doc
cargo run --example kernels -- target/kernels.kscope
