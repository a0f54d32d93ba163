#!/usr/bin/env bash
# Installs missing packages and builds the named CMake targets, or all, in $BUILD_DIR or build/.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${BUILD_DIR:-$root/build}

"$root/scripts/install-packages.sh"
if [[ ! -f $build/build.ninja && ! -f $build/Makefile ]]; then
  cmake -S "$root" -B "$build" -G Ninja --log-level=WARNING
fi
cmake --build "$build" --parallel "${JOBS:-$(nproc)}" --target "${@:-all}"
