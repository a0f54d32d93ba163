#!/usr/bin/env bash
# Installs whichever of the Debian or Ubuntu packages that Tilewright needs are missing.
# Further packages may be named as arguments. TILEWRIGHT_NO_INSTALL=1 leaves the machine alone.
set -euo pipefail

packages=(g++ cmake ninja-build pkgconf libboost-dev libboost-test-dev libcli11-dev libfmt-dev
  libtbb-dev nlohmann-json3-dev ocl-icd-opencl-dev opencl-clhpp-headers pocl-opencl-icd
  libopenmpi-dev openmpi-bin libpng-dev zlib1g-dev python3-dev python3-venv "$@")

[[ -z ${TILEWRIGHT_NO_INSTALL:-} ]] || exit 0
if ! command -v apt-get >/dev/null; then
  echo "This system has no apt-get. Going on as if it had the like of: ${packages[*]}" >&2
  exit 0
fi

missing=()
for package in "${packages[@]}"; do
  [[ $(dpkg-query -W -f '${db:Status-Status} ' "$package" 2>/dev/null) == installed* ]] ||
    missing+=("$package")
done
((${#missing[@]})) || exit 0

apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
if ((EUID != 0)); then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing and there is no sudo. As root, run:" >&2
    echo "  apt-get update && apt-get install ${missing[*]}" >&2
    exit 1
  fi
  apt=(sudo "${apt[@]}")
fi
echo "Installing missing packages with apt-get: ${missing[*]}"
# One unreachable source elsewhere in the machine's list need not stop the installation.
"${apt[@]}" update || true
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
