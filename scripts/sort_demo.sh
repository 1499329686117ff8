#!/usr/bin/env bash
# sort_demo.sh BIN [FILE]: sorts FILE, or 200 MB of random lines, through a 64 MiB pool.
set -euo pipefail

bin=$1
input=${2:-}
scratch=$(mktemp -d /var/tmp/spillway-demo-XXXXXX)
trap 'rm -rf "$scratch"' EXIT

if [[ -z $input ]]; then
  input=$scratch/input
  head -c 150000000 /dev/urandom | base64 >"$input"
fi
echo "Sorting $(numfmt --to=iec-i --suffix=B "$(stat -L -c %s "$input")") with 2 workers and a 64 MiB pool"
"$bin/spillway" run --summary -n 2 --off-heap 64m -- "$bin/spillway-sort" "$input" "$scratch/sorted"

LC_ALL=C sort -T "$scratch" "$input" | cmp - "$scratch/sorted"
echo "The result equals that of LC_ALL=C sort."
