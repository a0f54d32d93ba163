#!/usr/bin/env bash
# fuzz.sh READER [SECONDS]: fuzzes graph, target, mapping, schedule, npy, safetensors or einsum.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
reader=${1:?name a reader: graph, target, mapping, schedule, npy, safetensors or einsum}
export BUILD_DIR=${BUILD_DIR:-$root/build-fuzz}

"$root/scripts/install-packages.sh" clang-19 libclang-rt-19-dev
cmake -S "$root" -B "$BUILD_DIR" -G Ninja --log-level=WARNING -DCMAKE_CXX_COMPILER=clang++-19 \
  -DCMAKE_BUILD_TYPE=None -DTILEWRIGHT_SANITIZE=address,undefined,fuzzer-no-link
"$root/scripts/build.sh" tilewright-fuzzer

corpus=$BUILD_DIR/corpus/$reader
mkdir -p "$corpus"
find "$root"/tests/{files,fuzz/inputs} "$root/mapping/target/presets" -type f \
  \( -path "*/$reader[-/]*" -o -path "*/${reader/target/presets}/*" \) -exec cp {} "$corpus" \;
# The words of the formats, which mutation alone would seldom spell.
grep -ohE '"[a-z_0-9]+"' "$root"/docs/schemas/* | sort -u >"$corpus.words"
sed -nE 's/^ *ROW\((\w+),.*/"\1"/p' "$root/graph/base/op_table.hpp" >>"$corpus.words"
printf '"%s"\n' 9223372036854775807 4294967296 2147483648 16777216 -1 1e308 ... '->' >>"$corpus.words"
TILEWRIGHT_FUZZ_READER=$reader exec "$BUILD_DIR/bin/tilewright-fuzzer" "$corpus" \
  -dict="$corpus.words" -max_total_time="${2:-600}" -timeout=20 -artifact_prefix="$corpus-"
