#!/usr/bin/env bash
# Builds the library, the `tilewright` program and the demo, and runs the demo with these arguments.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=${BUILD_DIR:-$root/build}

"$root/scripts/build.sh" tilewright-demo tilewright-cli
exec "$build/bin/tilewright-demo" "$@"
