#!/usr/bin/env bash
# Builds everything and runs the tests. Arguments go to CTest: scripts/test.sh -R npy
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${BUILD_DIR:-$root/build}

# The report's page is tested in Chromium. Ubuntu has it only as a snap, so there it is left to you.
if grep -qsx 'ID=debian' /etc/os-release; then "$root/scripts/install-packages.sh" chromium; fi
"$root/scripts/enable-python.sh"
"$root/scripts/build.sh"
exec ctest --test-dir "$build" --parallel "${JOBS:-$(nproc)}" --output-on-failure --no-tests=error "$@"
