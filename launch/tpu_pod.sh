#!/usr/bin/env bash
# Runs one seqrec command on every worker of a Cloud TPU pod.
# SEQREC_PYTHON is the workers' Python that has seqrec_jax; python3 by default.
set -euo pipefail

dry_run=false
if [[ ${1-} == --dry-run ]]; then
  dry_run=true
  shift
fi
if [[ ${1-} != [!-]* || ${2-} != [!-]* || ! ${3-} =~ ^(train|evaluate|scale)$ ]]; then
  echo "usage: tpu_pod.sh [--dry-run] TPU ZONE {train,evaluate,scale} [FLAG...]" >&2
  exit 2
fi
tpu=$1 zone=$2
shift 2

# A shell on each worker reads this line, so every word is quoted for it.
printf -v remote '%q ' "${SEQREC_PYTHON:-python3}" -m seqrec_jax "$@"
command=(gcloud compute tpus tpu-vm ssh "$tpu" "--zone=$zone" --worker=all)
command+=("--command=$remote--coordinator=auto")

if $dry_run; then
  printf -v line '%q ' "${command[@]}"
  echo "${line% }"
  exit
fi
exec "${command[@]}"
