#!/usr/bin/env bash
# Builds the hardware suite into a folder that runs on a machine with no Rust and no network.
# That machine needs the same architecture as this one, and the same glibc or a newer one.
set -euo pipefail

usage() {
  echo "usage: $0 [--debug] DIR" >&2
  echo "  --debug  Builds without optimisation. That is quicker, but the launch costs mean nothing." >&2
  exit 2
}

profile=release
if [[ ${1:-} == --debug ]]; then
  profile=dev
  shift
fi
[[ $# == 1 && $1 != -* ]] || usage
mkdir -p -- "$1"
bundle=$(cd -- "$1" && pwd)
if [[ -n $(ls -A "$bundle") && ! -f $bundle/bin/hardware-suite ]]; then
  echo "error: $bundle holds other files. Name an empty folder, or an earlier bundle." >&2
  exit 2
fi

# This changes to the checkout's root, and provides wheel_install and $TOOLS.
# shellcheck source=.ci/lib.sh
source "$(dirname "$0")/../../.ci/lib.sh"

build() { cargo build --locked --profile "$profile" --message-format json-render-diagnostics "$@"; }
if [[ $profile == release ]]; then
  artifacts=$(build -p kernscope-hardware -p kernscope-cli -p kernscope-cuda-examples)
else
  # These targets make cargo choose features as `cargo test` does, and so reuse its build.
  build -p kernscope-cuda-examples --bins --tests >/dev/null
  artifacts=$(build --lib --bin kernscope --bin hardware-suite --example transformer)
fi
built=$(grep -o '"executable":"[^"]*/hardware-suite"' <<<"$artifacts" | cut -d'"' -f4)
built=$(dirname "$built")

rm -rf "${bundle:?}"/{bin,cupti,python}
mkdir -p "$bundle"/{bin,cupti,python}
for file in hardware-suite kernscope layers timing graph matmul libkernscope_hardware.so; do
  strip -o "$bundle/bin/$file" "$built/$file"
done
# Its check needs its symbols, which is what a release build keeps by default.
strip --strip-debug -o "$bundle/bin/unannotated" "$built/unannotated"
cp tests/hardware/python/*.py "$bundle/python"
cp tests/hardware/run.sh "$bundle"
echo "$(git describe --always --dirty 2>/dev/null || echo unknown), $profile build" >"$bundle/VERSION"

# One check tries CUPTIs that are newer than most drivers. They are NVIDIA's: don't publish a bundle.
for version in 13.2.86 13.5.76; do
  name=hardware-cupti-$version
  wheel_install "$name" "nvidia-cuda-cupti==$version"
  library=$TOOLS/$name/nvidia/cu13/lib/libcupti.so.13
  mkdir "$bundle/cupti/$version"
  cp "$library" "$bundle/cupti/$version"
done

mebibytes=$(du -sm --apparent-size "$bundle" | cut -f1)
echo "Built $bundle ($mebibytes MiB). On a machine with a GPU, run: $bundle/run.sh OUT"
if [[ $profile == release ]] && ((mebibytes >= 48)); then
  echo "error: a bundle must stay under 48 MiB." >&2
  exit 1
fi
