#!/usr/bin/env bash
# Builds everything and runs the tests. Arguments go to CTest: scripts/test.sh -R npy
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${BUILD_DIR:-$root/build}

"$root/scripts/build.sh"
exec ctest --test-dir "$build" --parallel "${JOBS:-$(nproc)}" --output-on-failure --no-tests=error "$@"
