#!/usr/bin/env bash
# [GPUS=8 GPUS_PER_NODE=8 CPUS_PER_TASK=4 SRUN_ARGS=...] tools/slurm_train.sh PARTITION JOB_NAME CONFIG [train options]
set -euo pipefail
: "${3:?usage: slurm_train.sh PARTITION JOB_NAME CONFIG}" "${GPUS:=8}"
: "${GPUS_PER_NODE:=$((GPUS < 8 ? GPUS : 8))}"
read -ra extra <<<"${SRUN_ARGS:-}"
exec srun --partition "$1" --job-name "$2" --ntasks "$GPUS" --ntasks-per-node "$GPUS_PER_NODE" \
    --gres "gpu:$GPUS_PER_NODE" --cpus-per-task "${CPUS_PER_TASK:-4}" --kill-on-bad-exit=1 ${extra[@]+"${extra[@]}"} \
    "${PYTHON:-python}" -u -m bf_segment train "${@:3}" --launcher slurm
