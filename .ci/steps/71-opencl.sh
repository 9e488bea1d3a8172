#!/usr/bin/env bash
# kernscope-opencl and its example, on PoCL and CLBlast.
source "$(dirname "$0")/../lib.sh"

need_pocl
cargo test --test opencl_pocl -- --ignored
