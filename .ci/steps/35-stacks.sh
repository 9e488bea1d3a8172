#!/usr/bin/env bash
# Stacks of optimised programs: with debug information, without it, and stripped. Samples in a
# container.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

cargo build --release -p kernscope-stack-tests --bin host-launches --bin cuda-launches \
  --config 'profile.release.package.kernscope-stack-tests.debug="limited"' \
  --config 'profile.release.package.kernscope-stack-tests.strip=false'
KERNSCOPE_TEST_RELEASE_FOLDER=${CARGO_TARGET_DIR:-$PWD/target}/release \
  cargo test --test stacks -- --ignored launches:: samples::
