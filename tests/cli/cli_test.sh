#!/usr/bin/env bash
# cli_test.sh TILEWRIGHT SAMPLES: uses the program as a user would.
set -euo pipefail
program=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "failed on line $LINENO: $BASH_COMMAND" >&2' ERR
cd "$scratch"
"$2"

expect() { # STATUS STREAM PATTERN ARGUMENTS...
  local wanted=$1 stream=$2 pattern=$3 status=0
  shift 3
  "$program" "$@" >stdout 2>stderr || status=$?
  ((status == wanted)) && grep -qE -- "$pattern" "$stream" && return
  echo "tilewright $*: status $status, wanted $wanted and /$pattern/ on $stream" >&2
  cat stdout stderr >&2
  exit 1
}
prints() { expect 0 stdout "$@"; }
fails() { expect 1 stderr "$@"; }
misused() { expect 2 stderr "$@"; }
cat >parse_json.cmake <<'END'
file(READ stdout text)
string(JSON type TYPE "${text}")
END
prints_json() { # KEY ARGUMENTS...
  prints "\"$1\"" "${@:2}" --json
  cmake -P parse_json.cmake
}

prints '^tilewright [0-9]' --version
for command in run sim replay map emit tune devices targets; do
  prints "^  $command " --help
  prints --json "$command" --help
done

for backend in reference simulator opencl; do
  prints "on $backend" run graph.json --backend "$backend" --in u=u.npy --out u=a.npy --out total=b.npy
  cmp a.npy u-after-main.npy
  cmp b.npy total-after-main.npy
  rm a.npy b.npy
done
prints Ran run graph.json --backend simulator --in u=u.npy --program double --save state
prints Ran run graph.json --backend reference --load state --save state --program double
prints Ran run graph.json --backend reference --load state --program double --out u=a.npy
cmp a.npy u-times-8.npy
rm a.npy
cp u.npy 'in = place.npy'
prints_json seconds run --in 'u=in = place.npy' graph.json --out 'u=in = place.npy' \
  --program double --times 3
cmp 'in = place.npy' u-times-8.npy

prints 'tiles used +4 of 4' sim graph.json
prints 'of 2944' sim graph.json --target ipu-mk2 --target-devices 2
prints_json cycles sim graph.json
prints 'silicon' sim graph.json --html page.html --compare-target wormhole --trace trace.json
grep -q '"name":"wormhole"' page.html
grep -q traceEvents trace.json
misused '--html' sim graph.json --compare graph.json
fails 'absent/page\.html' sim graph.json --html absent/page.html
echo '{"a \"case\"": [{"from": [1, 1], "to": [2, 1], "noc": 0, "bytes": 4096}]}' >transfers.json
prints_json '' replay --target wormhole transfers.json
fails 'case.*\[0\]\.from' replay --target ipu-mk2 transfers.json
prints_json total map graph.json
"$program" map graph.json >dump.json
prints cycles sim graph.json --mapping dump.json --compare crowded.json --html page.html
prints_json plan map graph.json --plan
prints 'kernel' emit graph.json --form cpu
prints_json source emit graph.json
prints_json kernels tune graph.json --seconds 0
"$program" tune graph.json --seconds 0 --out usual.json
prints 'of copy' run graph.json --schedule usual.json --profile --trace run-trace.json
grep -q '"cat":"kernel"' run-trace.json
prints_json share_of_copy run graph.json --profile
misused 'tilewright sim' run graph.json --backend reference --profile
prints '^0 ' devices
prints_json memory_bytes devices
prints '^ipu-mk2 +1472' targets
prints_json wormhole targets
"$program" targets ipu-mk2 >mine.json
prints 'of 1472' sim graph.json --target mine.json

misused 'command is required'
misused 'rnu' rnu graph.json
misused 'GRAPH' run
misused 'cuda' run graph.json --backend cuda
fails 'absent\.json' sim absent.json
head -c 60 graph.json >cut.json
fails 'cut\.json.*line' map cut.json
fails 'ipu-mk9.*ipu-mk2' sim graph.json --target ipu-mk9
fails 'tile 7.*big' sim crowded.json
fails 'tile 7.*big' run crowded.json --backend simulator
fails '99' run graph.json --device 99
mkdir no-vendors
OCL_ICD_VENDORS=$PWD/no-vendors OCL_ICD_FILENAMES='' fails 'pocl' run graph.json

# A run that fails leaves what was there.
cp u.npy kept.npy
run=(run graph.json --backend reference --out u=kept.npy)
head -c 140 u.npy >cut.npy
fails 'cut\.npy, byte 140.*cut short' "${run[@]}" --in u=cut.npy
fails 'graph\.json, byte 0' "${run[@]}" --in u=graph.json
fails '\[2, 3\].*\[\]' "${run[@]}" --in total=u.npy
misused 'NAME=FILE' "${run[@]}" --in u.npy
fails 'nothing' "${run[@]}" --out nothing=a.npy
fails 'folder does not exist' "${run[@]}" --out total=absent/b.npy
fails 'two outputs' "${run[@]}" --out total=./kept.npy
fails 'halve.*double' "${run[@]}" --program halve
fails 'probe' "${run[@]}" --program streams
fails '-2' "${run[@]}" --times -2
misused "--in names 'u' twice" "${run[@]}" --in u=u.npy --in u=u-times-8.npy
misused '--times' "${run[@]}" --times 1 --times 2
ln -s kept.npy link.npy
fails 'two outputs' "${run[@]}" --out total=link.npy
cmp kept.npy u.npy
[[ ! -e a.npy ]]

# Outputs are checked first: each of these would fail later for another reason. Not even root may
# write in /proc.
for path in absent/new /proc/new . u.npy/new; do
  fails "cannot write '$path'" run graph.json --program streams --out "u=$path"
  fails "cannot write '$path'" run graph.json --program streams --trace "$path"
  fails "cannot write '$path'" tune graph.json --device 99 --out "$path"
  fails "cannot write '$path'" sim graph.json --program absent --html "$path"
  fails "cannot write '$path'" sim graph.json --html new.html --trace "$path"
done
[[ ! -e new.html ]]

# A file on standard output comes alone, whether that is a pipe or a file to append to.
to_stdout=("$program" run graph.json --backend reference --in u=u.npy --out u=/dev/stdout)
"${to_stdout[@]}" 2>stderr | cmp - u-after-main.npy
grep -q "Ran 'main'" stderr
cp u.npy both.npy
"${to_stdout[@]}" --json >>both.npy 2>stderr
cat u.npy u-after-main.npy | cmp - both.npy
"$program" sim graph.json --trace /dev/stdout 2>stderr | cmp - <(
  "$program" sim graph.json --trace trace.json >/dev/null && cat trace.json
)
