#!/usr/bin/env bash
# Makes .venv in the checkout, with the package and its development tools. Does nothing if it is up to date.
set -euo pipefail
cd "$(dirname "$0")/.."
if cmp -s pyproject.toml .venv/installed.toml; then exit; fi

"${PYTHON:-python3}" -m venv .venv
pip=(.venv/bin/python -m pip --quiet --disable-pip-version-check)
echo "Installing into .venv; the first time, this fetches PyTorch."
"${pip[@]}" install --editable ".[dev]"
# Where decord has no wheel, pyproject.toml leaves MMAction2 out. It runs without decord.
"${pip[@]}" install --no-deps mmaction2==1.1.0
# OpenMMLab asks for two desktop builds of OpenCV, which need libGL. They overwrite each other's files.
"${pip[@]}" uninstall --yes opencv-python opencv-contrib-python 2>/dev/null
"${pip[@]}" install --force-reinstall --no-deps opencv-python-headless
cp pyproject.toml .venv/installed.toml
