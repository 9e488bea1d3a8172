#!/usr/bin/env bash
# The report of every real recording, against figures that were computed apart from kernscope.
# shellcheck source=../lib.sh
source "$(dirname "$0")/../lib.sh"

cargo test --test report -- --ignored
