#!/usr/bin/env bash
# XProf's and JAX's own clients capture from a running program, on loopback. A program without
# feature `server` says that it lacks it.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

need_xprof
cargo test --test capture -- --ignored
