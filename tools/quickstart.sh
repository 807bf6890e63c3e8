#!/usr/bin/env bash
# Installs, writes the synthetic set, trains the paper's network on it, and scores it.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install.sh
PATH="$PWD/.venv/bin:$PATH"

bf-segment demo data/synthetic
python tools/train.py configs/bf_mstcn_wmax3.py --data-root data/synthetic --work-dir work_dirs/quickstart
python tools/test.py configs/bf_mstcn_wmax3.py work_dirs/quickstart/best.pth --data-root data/synthetic
