#!/usr/bin/env bash
# kernscope-opencl and its examples, on PoCL and CLBlast.
source "$(dirname "$0")/../lib.sh"

need_pocl
cargo test --test opencl_pocl -- --ignored
cargo test -p kernscope-matmul-example --test under_criterion -- --include-ignored
