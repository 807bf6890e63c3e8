#!/usr/bin/env bash
# tools/torchrun.sh PROCESSES COMMAND [options]: what dist_train.sh and dist_test.sh share.
set -euo pipefail
export OMP_NUM_THREADS="${OMP_NUM_THREADS:-1}"
exec "${PYTHON:-python}" -m torch.distributed.run --nproc-per-node "$1" \
    --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    --module -- bf_segment "${@:2}" --launcher pytorch
