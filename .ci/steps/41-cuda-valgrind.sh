#!/usr/bin/env bash
# The CUDA back end's unsafe code under Valgrind, in scenarios on the fake driver. Libraries and
# interned names are kept for good, so only bad accesses count, and not leaks.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

apt_install valgrind

runner="['valgrind', '--quiet', '--error-exitcode=9', '--trace-children=yes', '--fair-sched=yes']"
cargo test --config "target.'cfg(unix)'.runner = $runner" --test cuda -- \
  a_child_graph_lies_under \
  an_update_renames_later_launches \
  allocations_frees_and_failures \
  copies_have_their_direction \
  it_waits_and_gives_the_value \
  a_stuck_stream_a_capture_and_a_panic \
  stop_works_after_the_program_has_destroyed
