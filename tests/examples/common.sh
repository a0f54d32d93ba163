# For the scripts here, whose arguments are PROGRAM [MPIEXEC -n].
# shellcheck shell=bash
set -euo pipefail
program=$1
launcher=("${@:2}")
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'echo "failed on line $LINENO: $BASH_COMMAND" >&2' ERR
cd "$scratch"
cp "$here/busy_scene.json" scene.json

has_ranks() {
  ((${#launcher[@]})) && return
  echo "built without MPI: several ranks are not tested"
  return 1
}

on() { # RANKS ARGUMENTS...
  if (($1 == 1)); then "$program" "${@:2}"; else timeout 300 "${launcher[@]}" "$1" "$program" "${@:2}"; fi
}

fails() { # PATTERN RANKS ARGUMENTS...
  local status=0
  on "${@:2}" >stdout 2>stderr || status=$?
  ((status == 1)) && grep -qE -- "$1" stderr && return
  echo "${*:2}: status $status, wanted 1 and /$1/" >&2
  cat stdout stderr >&2
  exit 1
}

# The numbers in a .npy file of f64 with the usual 128-byte header.
numbers() { od -A n -v -t f8 -j 128 -w8 "$1"; }

# Two lists of numbers, one to a line, are equally long and agree to a relative tolerance.
agree() { # TOLERANCE FILE FILE
  paste "$2" "$3" | awk -v tolerance="$1" '
    NF != 2 || !(($1 - $2) ^ 2 <= (tolerance * $1) ^ 2) { print "differ: " $0; bad = 1 }
    END { exit bad || NR == 0 }'
}
