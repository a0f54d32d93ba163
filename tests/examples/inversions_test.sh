#!/usr/bin/env bash
# Short runs of tilewright-fwi and tilewright-bend, which are the two arguments.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"
at_least() { awk -v least="$1" '{ print; seen = $1 >= least } END { exit !seen }'; }

"$1" --cells 64 --shots 2 --iterations 25 | sed -nE 's/.*fell ([0-9]+) times.*/\1/p' | at_least 20
"$2" --iterations 6 | sed -nE 's/.*passes ([0-9.]+)%.*/\1/p' | at_least 40
grep -q PNG fwi.png
grep -q PNG bend.png
if "$1" --cells 4 2>message; then exit 1; fi
grep -q -- --cells message
