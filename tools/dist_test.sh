#!/usr/bin/env bash
# tools/dist_test.sh CONFIG CHECKPOINT PROCESSES [test options]
set -euo pipefail
exec "$(dirname "$0")/torchrun.sh" "${3:?usage: dist_test.sh CONFIG CHECKPOINT PROCESSES}" test "$1" "$2" "${@:4}"
