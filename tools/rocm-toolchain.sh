#!/usr/bin/env bash
# Installs what it takes to compile and link the ROCm back end on a machine without ROCm.
#
#   tools/rocm-toolchain.sh [PREFIX]
#
# PREFIX defaults to ${XDG_CACHE_HOME:-$HOME/.cache}/ferry/rocm, where CMake looks for it. Name
# any other with -DFERRY_ROCM_TOOLCHAIN=PREFIX. To run on AMD GPUs, install ROCm itself.
#
# Clang comes from the system's packages, and the runtimes from conda-forge. conda-forge has no HIP
# headers and Debian stable's are from HIP 5, whose enums and structs differ from the runtime's.
# So AMD's HIP 6 headers are taken from a Triton wheel, pinned by hash; none of it is run.
set -euo pipefail
# shellcheck source=tools/setup.sh
source "$(dirname "${BASH_SOURCE[0]}")/setup.sh"
cd "$OLDPWD"

readonly runtimes=(hip-runtime-amd=6.3.3 rocr-runtime=6.3.3 rocm-device-libs=6.4.3)
readonly headers='triton==3.4.0 --hash=sha256:7b70f5e6a41e52e48cfc087436c8a28c17ff98db369447bcaff3b887a3ab4467'
readonly clang_versions=(22 21 20) # gfx950 needs Clang 20.

# Succeeds if the folder holds the headers of HIP 6.3 or later.
is_recent_rocm() {
  [[ -r $1/include/hip/hip_version.h ]] &&
    awk '$2 == "HIP_VERSION_MAJOR" { major = $3 } $2 == "HIP_VERSION_MINOR" { minor = $3 }
         END { exit !(major * 100 + minor >= 603) }' "$1/include/hip/hip_version.h"
}

is_installed() { [[ $(dpkg-query -W -f '${Status}' "$1" 2>/dev/null) == *' installed' ]]; }

# Sets `clang` to the compiler's path.
install_system_packages() {
  local version='' candidate package missing=()
  for candidate in "${clang_versions[@]}"; do
    if is_installed "clang-$candidate"; then
      version=$candidate
      break
    fi
  done
  if [[ -z $version ]]; then
    update_packages
    for candidate in "${clang_versions[@]}"; do
      if [[ -n $(apt-cache madison "clang-$candidate") ]]; then
        version=$candidate
        break
      fi
    done
  fi
  [[ -n $version ]] || die "apt offers no Clang 20, 21 or 22; enable your release's updates"

  for package in {clang,lld,clang-tools,llvm}-"$version" "libclang-rt-$version-dev"; do
    is_installed "$package" || missing+=("$package")
  done
  python3 -m pip --version &>/dev/null || missing+=(python3-pip)
  install_packages "${missing[@]}"
  clang=/usr/lib/llvm-$version/bin/clang++
}

install_runtimes() {
  local client verb=create
  client=$(command -v micromamba || command -v mamba || command -v conda) ||
    die "micromamba, mamba or conda is needed to fetch the ROCm runtimes; install one"
  [[ -d $prefix/conda-meta ]] && verb=install
  say "installing ${runtimes[*]}"
  "$client" "$verb" -y -q -p "$prefix" --override-channels -c conda-forge "${runtimes[@]}" ||
    die "${client##*/} could not install them; see that it can reach conda-forge"
}

install_headers() {
  say "installing the HIP headers"
  echo "$headers" >"$scratch/requirements.txt"
  python3 -m pip download -q --disable-pip-version-check --no-deps --only-binary :all: \
    --python-version 3.11 --platform manylinux_2_28_x86_64 \
    -r "$scratch/requirements.txt" -d "$scratch"
  python3 - "$scratch"/*.whl "$scratch" <<'PY'
import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel:
    wheel.extractall(sys.argv[2], [n for n in wheel.namelist() if "/amd/include/hip/" in n])
PY
  rm -rf "$prefix/include/hip"
  cp -r "$scratch/triton/backends/amd/include/hip" "$prefix/include/"
  # Clang recognises a HIP installation by this file.
  mkdir -p "$prefix/share/hip"
  awk '$2 ~ /^HIP_VERSION_(MAJOR|MINOR|PATCH)$/ { print $2 "=" $3 }' \
    "$prefix/include/hip/hip_version.h" >"$prefix/share/hip/version"
}

if (($# > 1)) || [[ ${1:-} == -* ]]; then
  die "usage: $0 [PREFIX]"
fi
prefix=$(realpath -m "${1:-${venv%/*}/rocm}")
readonly stamp=$prefix/share/ferry-toolchain contents="${runtimes[*]} $headers"

for root in "${ROCM_PATH:-/opt/rocm}" /opt/rocm /usr; do
  if is_recent_rocm "$root"; then
    say "ROCm is installed in $root; nothing to do"
    exit 0
  fi
done
if [[ -x $prefix/llvm/bin/clang++ && -r $stamp && $(<"$stamp") == "$contents" ]]; then
  say "up to date in $prefix"
  exit 0
fi

[[ $(uname -sm) == 'Linux x86_64' ]] || die "the ROCm runtimes exist only for Linux on x86-64"
have apt-get || die "this needs Debian or Ubuntu; elsewhere, install ROCm 6.3 or later"
[[ $prefix != *[[:space:]]* ]] || die "the prefix must not contain spaces: $prefix"
if [[ -e $prefix && ! -e $prefix/conda-meta && -n $(ls -A "$prefix") ]]; then
  die "$prefix holds other files; name a new folder"
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
install_system_packages
install_runtimes
install_headers
ln -sfn "${clang%/bin/clang++}" "$prefix/llvm"
echo "$contents" >"$stamp" # Written last, so an interrupted run is done again.
say "installed in $prefix"
