#!/usr/bin/env bash
# Installs, then runs lint, types and tests. Arguments go to pytest.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/install.sh
PATH="$PWD/.venv/bin:$PATH"

ruff check .
ruff format --check .
lint-imports --no-cache
mypy
pytest --quiet --numprocesses 2 --dist loadfile "$@"
