#!/usr/bin/env bash
# Checks each node, sweeps sizes on all ranks under Open MPI, and prints one verdict.
#
#   mpirun.sh s3://BUCKET/FOLDER [BENCH OPTIONS]
#
# MPI_OPTIONS     names the nodes: "--hostfile hosts" or "-H node1:8,node2:8"
# RANKS_PER_NODE  1 by default
# REQUIRE         what a node must have, such as uring,rdma,gpu
# OPTIONS         objring's global options on the nodes, such as "--nic eth1,eth2"
# DIRECTION       get (the default) or put
# PLOT            the SVG to draw, report.svg by default
# OBJRING         the program, at the same path on every node
#
# The endpoint and keys come from the AWS_ variables. This host must reach the store too.
set -euo pipefail

[[ ${1:-} == [sS]3://?* ]] || { sed -n '2,13s/^# \?//p' "$0" >&2; exit 2; }
folder=${1%/}
shift
(($#)) || set -- -b 1M -e 512M -f 2 -w 5 --iters 100 -c 0
objring=${OBJRING:-objring}
results=$folder/results/$(date -u +%Y%m%dT%H%M%S)-$$/
read -ra options <<<"${OPTIONS:-}"
if [[ ${OPTIONS:-} =~ --(endpoint-url|profile|region|ca-bundle|no-sign-request) ]]; then
  echo "OPTIONS reach only the nodes: give ${BASH_REMATCH[0]} through the AWS_ variables" >&2
  exit 2
fi
read -ra mpi_options <<<"${MPI_OPTIONS:-}"
for name in $(compgen -e); do
  [[ $name != AWS_* ]] || mpi_options+=(-x "$name")
done

# Open MPI would bind each rank to one core, and its ring threads with it.
launch() { mpirun "${mpi_options[@]}" --bind-to none --map-by "ppr:$1:node" "${@:2}" "${options[@]}"; }

# If this upload fails, doctor says why.
trap '"$objring" rm "$folder/preflight" >/dev/null || true' EXIT
"$objring" cp - "$folder/preflight" <<<"an object for objring doctor to read" >/dev/null || true
launch 1 --tag-output "$objring" doctor "$folder/preflight" --require "${REQUIRE:-}"

launch "${RANKS_PER_NODE:-1}" "$objring" bench "${DIRECTION:-get}" "$folder/objects/" --shard auto --results "$results" "$@" ||
  failed=$?
"$objring" report "$results" --svg "${PLOT:-report.svg}"
exit "${failed:-0}"
