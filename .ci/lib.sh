# shellcheck shell=bash
# Sourced by every step: strict mode, the checkout as working directory, and installers that do
# nothing when their work is already done.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# Outside tools live here, and are never committed or redistributed.
TOOLS=${KERNSCOPE_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/kernscope-ci}
mkdir -p "$TOOLS"
export JAX_PLATFORMS=cpu

# once NAME PINS COMMAND...: runs COMMAND to fill $TOOLS/NAME, unless it was filled with these PINS.
once() {
  local dir=$TOOLS/$1 pins=$2
  shift 2
  (
    flock 9
    [[ -f $dir.pins && $(<"$dir.pins") == "$pins" ]] && exit 0
    rm -rf "$dir" "$dir.pins"
    "$@" >&2
    echo "$pins" >"$dir.pins"
  ) 9>"$dir.lock"
}

# apt_install PACKAGE...: Debian's packages, at the versions of the machine's release.
apt_install() {
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${Status}' "$package" 2>/dev/null) == *'ok installed' ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

# conda_install NAME [--no-deps] PACKAGE=VERSION...: conda-forge's packages, in $TOOLS/NAME.
conda_install() {
  once "$1" "${*:2}" micromamba create -q -y -p "$TOOLS/$1" -c conda-forge "${@:2}"
}

# wheel_install NAME PACKAGE==VERSION...: the wheels' files alone, in $TOOLS/NAME.
wheel_install() {
  once "$1" "${*:2}" python3 -m pip install -q --no-deps --no-compile --target "$TOOLS/$1" "${@:2}"
}

make_venv() {
  python3 -m venv "$1"
  "$1/bin/pip" install -q --no-compile "${@:2}"
}

# venv_install NAME PACKAGE==VERSION...: a Python environment, with its programs in $TOOLS/NAME/bin.
venv_install() {
  once "$1" "${*:2}" make_venv "$TOOLS/$1" "${@:2}"
}

# npm_install NAME PACKAGE@VERSION...: npm's packages, in $TOOLS/NAME/node_modules.
npm_install() {
  once "$1" "${*:2}" npm install --silent --no-audit --no-fund --prefix "$TOOLS/$1" "${@:2}"
}

# Sets KERNSCOPE_TEST_NSYS to the real Nsight Systems, which runs without a GPU.
need_nsys() {
  conda_install nsight --no-deps nsight-compute=2026.1.0.9
  export KERNSCOPE_TEST_NSYS=$TOOLS/nsight/nsight-compute-2026.1.0/host/target-linux-x64/nsys
}

# Sets KERNSCOPE_TEST_XPROF_PYTHON to a Python that has XProf and JAX.
need_xprof() {
  venv_install xprof xprof==2.24.4 jax==0.10.2 jaxlib==0.10.2
  export KERNSCOPE_TEST_XPROF_PYTHON=$TOOLS/xprof/bin/python
}

# PyPI's PyTorch needs gigabytes of CUDA libraries, and conda-forge's CPU build doesn't. The first
# argument is the folder, `--` separates conda-forge's packages from PyPI's.
make_mixed_env() {
  local dir=$1 conda=()
  shift
  while [[ $1 != -- ]]; do
    conda+=("$1")
    shift
  done
  micromamba create -q -y --no-pyc -p "$dir" -c conda-forge "${conda[@]}"
  "$dir/bin/python" -m pip install -q --no-compile --root-user-action=ignore "${@:2}"
}

# Sets KERNSCOPE_TEST_FRAMEWORKS_PYTHON to a Python that has the CPU builds of PyTorch and JAX.
need_frameworks() {
  local packages=(python=3.12 'pytorch=2.13.0=cpu_generic*' -- jax==0.10.2 jaxlib==0.10.2)
  once frameworks "${packages[*]}" make_mixed_env "$TOOLS/frameworks" "${packages[@]}"
  export KERNSCOPE_TEST_FRAMEWORKS_PYTHON=$TOOLS/frameworks/bin/python
}

# Sets KERNSCOPE_TEST_XLA_PLUGIN to XLA's CPU plugin.
need_xla() {
  wheel_install xla-cpu xla-cpu-pjrt==0.0.1
  export KERNSCOPE_TEST_XLA_PLUGIN=$TOOLS/xla-cpu/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so
}

# Installs PoCL, which runs OpenCL on the CPU, and CLBlast.
need_pocl() {
  apt_install pocl-opencl-icd ocl-icd-libopencl1 libclblast1
  export POCL_CACHE_DIR=$TOOLS/pocl
}

# Sets KERNSCOPE_TEST_CUDA to a folder of NVIDIA's headers and libraries, which run without a GPU.
need_cuda() {
  # CUPTI's headers include the runtime's, which include the compiler's.
  wheel_install cupti-11.8 nvidia-cuda-cupti-cu11==11.8.87 nvidia-cuda-runtime-cu11==11.8.89 nvidia-cuda-nvcc-cu11==11.8.89
  wheel_install cupti-12.4 nvidia-cuda-cupti-cu12==12.4.127 nvidia-cuda-runtime-cu12==12.4.127 nvidia-cuda-nvcc-cu12==12.4.131
  wheel_install cupti-12.9 nvidia-cuda-cupti-cu12==12.9.79 nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86
  wheel_install cupti-13.0 nvidia-cuda-cupti==13.0.85 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88
  wheel_install cupti-13.0.48 nvidia-cuda-cupti==13.0.48
  wheel_install cupti-13.2 nvidia-cuda-cupti==13.2.86
  wheel_install cupti-13.5 nvidia-cuda-cupti==13.5.76 nvidia-cuda-runtime==13.5.76 nvidia-cuda-crt==13.5.79
  wheel_install nvml-13.0 nvidia-nvml-dev==13.0.87
  wheel_install nvrtc-11.8 nvidia-cuda-nvrtc-cu11==11.8.89
  conda_install cuda-driver --no-deps cuda-compat-impl=595.45.04
  conda_install cuda-stub --no-deps cuda-driver-dev_linux-64=12.9.79
  export KERNSCOPE_TEST_CUDA=$TOOLS
}
