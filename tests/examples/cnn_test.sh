#!/usr/bin/env bash
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"
losses() { sed -nE 's/.*loss ([0-9.]+),.*/\1/p' "$@"; }
reaches() { tail -n 1 | sed -E 's/.*accuracy ([0-9.]+)%.*/\1/' | awk -v least="$1" '{ print; exit !($1 >= least) }'; }

on 1 | reaches 95

# Rounding grows as training goes on, so these runs are short.
short=(--digits 120 --epochs 2)
on 1 "${short[@]}" >one
on 1 "${short[@]}" --backend simulator >simulated
agree 1e-4 <(losses one) <(losses simulated)
if has_ranks; then
  on 2 "${short[@]}" >two
  grep -q '2 rank' two
  agree 1e-4 <(losses one) <(losses two)
fi

# Twenty images of 4 x 4, bright above or below, in both file formats.
for _ in {1..10}; do
  printf 'zzzzzzzz!!!!!!!!!!!!!!!!zzzzzzzz' >>pixels
  printf '\0\1' >>classes
done
npy() { printf '\223NUMPY\1\0\166\0%-117s\n' "{'descr': '|u1', 'fortran_order': False, 'shape': ($1), }"; }
cat <(printf '\0\0\10\3\0\0\0\24\0\0\0\4\0\0\0\4') pixels | gzip >images.gz
cat <(printf '\0\0\10\1\0\0\0\24') classes >labels.idx
cat <(npy '20, 4, 4') pixels >images.npy
cat <(npy '20,') classes >labels.npy
small=(--batch 4 --backend reference)
on 1 --images images.gz --labels labels.idx "${small[@]}" >idx
on 1 --images images.npy --labels labels.npy "${small[@]}" >npy
agree 0 <(losses idx) <(losses npy)
reaches 100 <idx

head -c 200 images.npy >cut.npy
fails 'cut.npy: is cut short' 1 --images cut.npy --labels labels.npy
fails 'has 320 labels' 1 --images images.npy --labels images.gz
fails 'neither' 1 --images pixels --labels labels.npy
fails 'goes with' 1 --images images.npy
fails 'do not fill' 1 --images images.npy --labels labels.npy
