#!/usr/bin/env bash
# Runs one seqrec command as the tasks of a SLURM job. Ask sbatch for the resources.
# SEQREC_HOST and SEQREC_PORT override the coordinator's address.
#
#SBATCH --job-name=seqrec
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=TERM@120
set -euo pipefail

usage() {
  echo "usage: sbatch [OPTION...] slurm.sh [--dry-run] {train,evaluate,scale} [FLAG...]" >&2
  exit 2
}

dry_run=false
if [[ ${1-} == --dry-run ]]; then
  dry_run=true
  shift
fi
[[ ${1-} =~ ^(train|evaluate|scale)$ ]] || usage

if [[ -n ${SLURM_JOB_ID-} ]]; then
  hosts=${SEQREC_HOST:-$(scontrol show hostnames "$SLURM_JOB_NODELIST")}
  # Jobs that share a node get different ports, below Linux's ephemeral ones.
  port=${SEQREC_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
elif $dry_run; then
  hosts=${SEQREC_HOST:-FIRST_NODE}
  port=${SEQREC_PORT:-PORT}
else
  usage
fi

# The first task to stop must not get the others killed while they save.
command=(srun --kill-on-bad-exit=0)
if [[ -n ${SLURM_CPUS_PER_TASK-} ]]; then # Some versions of srun do not inherit it.
  command+=("--cpus-per-task=$SLURM_CPUS_PER_TASK")
fi
# shellcheck disable=SC2016 # Each task expands these for itself.
command+=(sh -c 'exec "$@" --processes="$SLURM_NTASKS" --process="$SLURM_PROCID"' sh)
command+=(seqrec "$@" "--coordinator=${hosts%%$'\n'*}:$port")

if $dry_run; then
  printf -v line '%q ' "${command[@]}"
  echo "${line% }"
  exit
fi
# SLURM signals the tasks itself. This shell only has to outlive them.
trap : TERM
"${command[@]}"
