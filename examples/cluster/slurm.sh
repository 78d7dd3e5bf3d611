#!/usr/bin/env bash
#SBATCH --job-name=objring
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=30
#
# Checks each node, sweeps sizes on all ranks, and prints one verdict.
#
#   sbatch [--gpus-per-node=8] slurm.sh s3://BUCKET/FOLDER [BENCH OPTIONS]
#
# REQUIRE, OPTIONS, DIRECTION, PLOT and OBJRING are as in mpirun.sh. sbatch passes them on, with the AWS_ variables.
set -euo pipefail

[[ ${1:-} == [sS]3://?* ]] || { echo "usage: sbatch slurm.sh s3://BUCKET/FOLDER [BENCH OPTIONS]" >&2; exit 2; }
folder=${1%/}
shift
(($#)) || set -- -b 1M -e 512M -f 2 -w 5 --iters 100 -c 0
objring=${OBJRING:-objring}
results=$folder/results/$SLURM_JOB_ID/
read -ra options <<<"${OPTIONS:-}"
if [[ ${OPTIONS:-} =~ --(endpoint-url|profile|region|ca-bundle|no-sign-request) ]]; then
  echo "OPTIONS reach only the nodes: give ${BASH_REMATCH[0]} through the AWS_ variables" >&2
  exit 2
fi

# Slurm 22.05 and 23.02 do not hand --cpus-per-task on to srun.
# Without --propagate=NONE, ranks would get the login node's limit on locked memory.
launch() { srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --propagate=NONE "$@" "${options[@]}"; }

# If this upload fails, doctor says why.
trap '"$objring" rm "$folder/preflight" >/dev/null || true' EXIT
"$objring" cp - "$folder/preflight" <<<"an object for objring doctor to read" >/dev/null || true
launch --ntasks="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1 --label \
  "$objring" doctor "$folder/preflight" --require "${REQUIRE:-}"

launch "$objring" bench "${DIRECTION:-get}" "$folder/objects/" --shard auto --results "$results" "$@" ||
  failed=$?
"$objring" report "$results" --svg "${PLOT:-report-$SLURM_JOB_ID.svg}"
exit "${failed:-0}"
