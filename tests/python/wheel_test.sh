#!/usr/bin/env bash
# wheel_test.sh PYTHON SOURCE_DIR BUILD_DIR [LAUNCHER...]: packs the build as a wheel, installs that
# in a new environment, and uses it there.
set -euo pipefail
python=$1 source=$2 build=$3
shift 3
scratch=$(realpath "$(mktemp -d)")
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH LD_LIBRARY_PATH
pip=("$python" -m pip -q --disable-pip-version-check)

"${pip[@]}" wheel --no-build-isolation --no-deps --no-index "$source" \
  --config-settings cmake.source-dir="$source/tests/python/prebuilt" \
  --config-settings cmake.define.FINISHED_BUILD="$build"
"$python" -m venv --without-pip env
"${pip[@]}" --python env/bin/python install --no-deps --no-index tilewright-*.whl
# NumPy and the rest are borrowed, so that the test needs no network.
site=$(echo "$scratch"/env/lib/python*/site-packages)
"$python" -c 'import numpy, os; print(os.path.dirname(numpy.__path__[0]))' >"$site/borrowed.pth"
test -f "$site/tilewright/_core.pyi" -a -f "$site/tilewright/py.typed"

echo "Every library but the C and C++ runtimes is the wheel's own"
ldd "$site"/tilewright/_core.*.so "$site/tilewright/bin/tilewright" | grep '=>' >libraries
if grep -vE "=> $site/|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so" libraries; then exit 1; fi

echo "The README's Python, and the program"
sed -n '/^```python/,/^```$/{/^```/!p}' "$source/README.md" >readme.py
env/bin/python readme.py | grep 'cycles on an IPU'
env/bin/tilewright targets | grep ipu-mk2
env/bin/tilewright onnx --help | grep -e --target

echo "With no OpenCL driver, and MPI not loaded"
mkdir no-drivers
OCL_ICD_VENDORS=$scratch/no-drivers env/bin/python "$source/python/tests/bare_machine.py"

if (($#)); then "$@" env/bin/python "$source/python/tests/ranks_job.py" launched; fi

echo "Ranks are an Error where the MPI library does not load"
for plugin in "$site"/tilewright/lib*/libtilewright-mpi.*; do [[ ! -f $plugin ]] || : >"$plugin"; done
env/bin/python -c '
import tilewright as tw
try:
    tw.Ranks.world()
except tw.Error as error:
    print(error)' | grep 'Ranks::world: .*MPI'
