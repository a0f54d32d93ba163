#!/usr/bin/env bash
# cli_test.sh TILEWRIGHT SAMPLES MPIEXEC...: uses the program under a launcher.
set -euo pipefail
program=$1
launch=("${@:3}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "failed on line $LINENO: $BASH_COMMAND" >&2' ERR
cd "$scratch"
"$2"

"${launch[@]}" "$program" run graph.json --in u=u.npy --out u=a.npy --out total=b.npy >stdout
cmp a.npy u-after-main.npy
cmp b.npy total-after-main.npy
[[ $(grep -c "on 4 ranks" stdout) == 1 ]]

"${launch[@]}" "$program" run graph.json --in u=absent.npy --out u=c.npy 2>stderr && exit 1
grep -q absent.npy stderr
[[ ! -e c.npy ]]

"$program" run graph.json --device 0 --device 0 --weight 1 --weight 2.5 --blocking --in u=u.npy --out u=d.npy
cmp d.npy u-after-main.npy
"$program" map graph.json --ranks 4 | grep -q '"rank": 3'
