#!/usr/bin/env bash
# Each feature builds alone and with the others, and the default build stays small.
source "$(dirname "$0")/../lib.sh"

apt_install libclang-dev
all=criterion,cudarc,nvtx-sdk,report,server,tracing
for features in '' ${all//,/ } off "$all" "$all,off"; do
  cargo clippy --locked -p kernscope --features "$features" -- -D warnings
done
cargo clippy --locked -p kernscope-release-tests --tests --features cudarc -- -D warnings

# Nothing runs on Windows here, but the paths for systems other than Unix must compile.
windows=x86_64-pc-windows-msvc
conda_install windows-std --no-deps "rust-std-$windows=$(rustc --version | cut -d' ' -f2)"
cargo clippy --locked -p kernscope --features report,server,tracing --target $windows \
  --config "target.$windows.rustflags = ['--sysroot', '$TOOLS/windows-std']" -- -D warnings

expected='cfg-if crc32fast libc libloading once_cell pin-project-lite proc-macro2 quote rustc-hash syn unicode-ident'
actual=$(cargo tree -p kernscope -e normal,build --prefix none --format '{p}' | cut -d' ' -f1 | grep -v '^kernscope' | sort -u | xargs)
[[ $actual == "$expected" ]] || { echo "the default build now depends on: $actual" >&2; exit 1; }
