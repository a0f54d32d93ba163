#!/usr/bin/env bash
# Makes the build in $BUILD_DIR or build/ include the Python package. What that needs from PyPI, or
# what the named requirements file lists, goes into the virtual environment venv/ there.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
build=$(realpath -m "${BUILD_DIR:-$root/build}")
python=$build/venv/bin/python

"$root/scripts/install-packages.sh"
if [[ -z ${TILEWRIGHT_NO_INSTALL:-} || $# -gt 0 ]]; then
  [[ -x $build/venv/bin/pip ]] || python3 -m venv "$build/venv"
  "$python" -m pip install -q --disable-pip-version-check -r "${1:-$root/python/requirements.txt}"
fi
[[ -x $python ]] || python=$(command -v python3 || echo python3)
if ! "$python" -c 'import nanobind, pytest' 2>/dev/null; then
  echo "The Python package and its tests are left out: install python/requirements.txt." >&2
  exit 0
fi
CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$build" --log-level=WARNING -DTILEWRIGHT_PYTHON=ON \
  -DPython_EXECUTABLE="$python"
