#!/usr/bin/env bash
# Makes .venv in the checkout, with the package and its development tools. Does nothing if it is up to date.
# It takes the Python that .python-version names, from PATH or from $PYTHON.
set -euo pipefail
cd "$(dirname "$0")/.."
version=$(<.python-version)

has_version() { [[ $("$1" --version 2>/dev/null) == "Python $version."* ]]; }

find_python() {
    local candidates=("python$version" python3)
    if [[ ${PYTHON:-} ]]; then candidates=("$PYTHON"); fi
    for candidate in "${candidates[@]}"; do
        if has_version "$candidate"; then echo "$candidate" && return; fi
    done
    echo "error: found no Python $version, the latest that ONNX Runtime is built for; install it, or set PYTHON to its path" >&2
    return 2
}

if ! has_version .venv/bin/python; then
    python=$(find_python)
    "$python" -m venv --clear .venv  # packages that another version installed are of no use
fi
if cmp -s pyproject.toml .venv/installed.toml; then exit; fi

pip=(.venv/bin/python -m pip --quiet --disable-pip-version-check)
echo "Installing into .venv; the first time, this fetches PyTorch."
"${pip[@]}" install --no-compile --editable ".[dev]"
# Where decord has no wheel, pyproject.toml leaves MMAction2 out. It runs without decord.
"${pip[@]}" install --no-deps mmaction2==1.1.0
# OpenMMLab asks for two desktop builds of OpenCV, which need libGL. They overwrite each other's files.
"${pip[@]}" uninstall --yes opencv-python opencv-contrib-python 2>/dev/null
"${pip[@]}" install --force-reinstall --no-deps opencv-python-headless
# pip would compile on one core. A file that fails here, such as a library's template, is one that nothing imports.
.venv/bin/python -W ignore -m compileall -qq -j 0 .venv/lib bf_segment || true
cp pyproject.toml .venv/installed.toml
