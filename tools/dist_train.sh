#!/usr/bin/env bash
# tools/dist_train.sh CONFIG PROCESSES [train options]: NCCL on GPUs, gloo on CPUs.
# On several machines set NNODES, NODE_RANK, MASTER_ADDR and PORT.
set -euo pipefail
exec "$(dirname "$0")/torchrun.sh" "${2:?usage: dist_train.sh CONFIG PROCESSES}" train "$1" "${@:3}"
