#!/usr/bin/env bash
# Outside the checkout, from a git URL and from packaged crates: an application records a trace, and
# the installed command reports it and records it without `init()`. Then the same from the Python wheel.
source "$(dirname "$0")/../lib.sh"

checkout=$PWD
outside=$(mktemp -d)
trap 'rm -rf "$outside"' EXIT

# check_command KERNSCOPE: the command reports the application's trace, and has its library with it.
check_command() {
  "$1" report run.kscope | grep -E '^ +softmax +6 '
  "$1" run -o injected.kscope -- "$CARGO_TARGET_DIR/debug/no_init" | grep -E '^without_init +1 '
}

# check NAME DEPENDENCY INSTALL_ARGUMENT...
check() {
  local app=$outside/$1/app root=$outside/$1/root
  mkdir -p "$app/src/bin"
  printf '[package]\nname = "app"\nedition = "2024"\n[dependencies]\nkernscope = %s\n' "$2" >"$app/Cargo.toml"
  cp "$checkout/tests/sdk/src/bin/contract.rs" "$app/src/main.rs"
  echo 'fn main() { drop(kernscope::range!("without_init")) }' >"$app/src/bin/no_init.rs"
  cp "$checkout/Cargo.lock" "$app/"
  (
    cd "$app" || exit
    cargo build -q
    "$CARGO_TARGET_DIR/debug/app"
    cargo install -q --debug --root "$root" "${@:3}"
    check_command "$root/bin/kernscope"
  )
}

# Both installs share one build of the outside crates.
mkdir "$outside/.cargo"
printf '[build]\ntarget-dir = "%s"\n[profile.dev]\ndebug = false\n' "$outside/target" >"$outside/.cargo/config.toml"
export XDG_CACHE_HOME=$outside/cache CARGO_TARGET_DIR=$outside/target CARGO_PROFILE_DEV_DEBUG=false

check git "{ git = \"file://$checkout\" }" --locked --git "file://$checkout" kernscope-cli

packages=()
for manifest in Cargo.toml profiler-*/Cargo.toml tools/*/Cargo.toml; do
  grep -q '^\[workspace\]' "$manifest" && [[ $manifest != Cargo.toml ]] && continue
  packages+=(-p "$(sed -n '0,/^name = /s/^name = "\(.*\)"/\1/p' "$manifest")")
done
cargo package -q --no-verify --allow-dirty "${packages[@]}"
echo '[patch.crates-io]' >>"$outside/.cargo/config.toml"
for crate in "$CARGO_TARGET_DIR"/package/*.crate; do
  name=$(basename "$crate" .crate)
  tar -xzf "$crate" -C "$outside"
  echo "${name%-*} = { path = \"$outside/$name\" }" >>"$outside/.cargo/config.toml"
done
cli=$(echo "$outside"/kernscope-cli-*)
cp Cargo.lock "$cli/"
check packaged '"*"' --path "$cli"

# The wheel reuses that build. Its user has no Rust on the PATH.
wheel_install maturin maturin==1.9.6
(cd "$cli" && "$TOOLS/maturin/bin/maturin" build --quiet --strip --out "$outside/wheels")
python3 -m pip install -q --no-index --root-user-action=ignore --prefix "$outside/python" "$outside"/wheels/kernscope-*.whl
cd "$outside/packaged/app" || exit
PATH=/usr/bin:/bin check_command "$(find "$outside/python" -name kernscope -type f)"
