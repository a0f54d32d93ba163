#!/usr/bin/env bash
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/common.sh"

on 1 scene.json --out whole | grep 'coefficients for E and H'
for name in ex ey ez hx hy hz times probe-spot monitor-plane flux-plane frequencies-plane; do
  grep -q NUMPY "whole/$name.npy"
done
grep -q PNG whole/ez.png

on 1 scene.json --out part --steps 37 --checkpoint state --checkpoint-every 16
on 1 scene.json --out resumed --restart state --backend simulator
diff -r -x 'flux-*' whole resumed # a flux is a sum, whose order is free
if has_ranks; then
  on 3 scene.json --out part --steps 51 --restart state --checkpoint state | grep '3 rank'
  on 1 scene.json --out spread --restart state
  diff -r -x 'flux-*' whole spread
  mkdir state.partial
  fails 'cannot write the checkpoint' 2 scene.json --checkpoint state --checkpoint-every 5 --backend reference
fi

fails 'past the 9' 1 scene.json --restart state --steps 9 --backend reference
fails 'absent.json' 1 absent.json
fails 'layer 7' 1 scene.json --layer 7
fails 'cannot write to the folder' 1 scene.json --out scene.json/results
fails 'folder that exists' 1 scene.json --checkpoint absent/state
for scene in "$here"/../../examples/scenes/*.json; do
  on 1 "$scene" --steps 1 --backend simulator --quiet
done
