#!/usr/bin/env bash
# The unsafe code of kernscope-xla and kernscope-opencl under Valgrind. Libraries, function tables
# and interned names are kept for good, so only bad accesses count, and not leaks.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../lib.sh"

apt_install valgrind
need_xla
need_pocl
export VALGRIND_OPTS="--quiet --error-exitcode=9 --fair-sched=yes --suppressions=$PWD/.ci/valgrind.supp"

# checked OPTION TEST ARGUMENT...: runs some tests under Valgrind. Selecting none is a failure.
checked() {
  cargo test --config "target.'cfg(unix)'.runner = ['valgrind', '$1']" --test "$2" -- \
    --test-threads=1 "${@:3}" | awk '{ print } /^test result: ok. [1-9]/ { ran = 1 } END { exit !ran }'
}

# Plugins that the tests make up.
checked --trace-children=yes xla_pjrt profiler:: remote:: tables::

# The real runtimes, side by side, since each spends most of its time starting LLVM. XLA's RE2 reads
# unset memory by design, so only addresses are checked here.
checked --undef-value-errors=no xla_pjrt --ignored \
  any_names_come_back the_plugins_errors a_marked_program_runs a_marker_that_would_return_garbage &
xla=$!
status=0
checked --undef-value-errors=no opencl_pocl --ignored commands:: a_call_covers || status=$?
wait "$xla"
exit "$status"
