#!/usr/bin/env bash
# Compares the C examples with the Rust ones: what they print, and how they exit.
#
#   examples.sh C_FOLDER RUST_FOLDER            where there is no RDMA device
#   examples.sh C_FOLDER RUST_FOLDER rdma       with one, and a server at AWS_ENDPOINT_URL that speaks rc-v2
set -euo pipefail
c=$1 rust=$2 url=${3:+$AWS_ENDPOINT_URL}

# A token has random parts, and the usage is clap's in one and not in the other.
outcome() {
  local status=0 text
  text=$("$@" 2>&1) || status=$?
  [[ $text != *Usage:* && $status != 2 ]] || text=usage
  echo "$status $(grep -v '^no GPU, so' <<<"$text" | sed -E 's/token [0-9a-f]{88}$/token/' | sort | tr '\n' ' ')"
}

same() {
  local wanted=$1 ours theirs
  shift
  ours=$(outcome "$c/$1" "${@:2}") theirs=$(outcome "$rust/$1" "${@:2}")
  [[ $ours == "$theirs" && $ours =~ $wanted ]] || { printf '%s\n' "$*" "C:    $ours" "Rust: $theirs" "wanted: $wanted"; exit 1; }
}

if [[ $url ]]; then
  export HIPOBJ_NIC_HINT=rxe0
  same '^0 PUT succeeded: 300001 bytes by rdma-rc-v2 \(GPU memory' put-object 300001 --live "$url" test other
  same '^1 .*501.*would send RDMA token ' get-object 4096
  GPU_DOUBLE=devices=0 same '^0 GET succeeded: 300001 bytes by rdma-rc-v2 \(host' get-object 400000 --live "$url" test other
  "$c/put-object" 1100000 --live "$url"
  curl -sf --noproxy '*' "$url/test/object" | cmp - <(perl -e 'print chr($_ % 251) for 0 .. 1099999')
else
  same '^0 .*objring ' get-version
  for program in get-object put-object; do
    HIPOBJ_NIC_HINT=absent0 same '^1 ... failed: no RDMA device' $program 4096
    same '^0 usage' $program --help
    for arguments in '' 0 -1 4k '1 2' '1 --live' '1 --live a b c d' '1 --fast'; do
      same '^2 usage' $program $arguments
    done
  done
fi
echo "the C examples do as the Rust ones do"
