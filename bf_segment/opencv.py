"""Import this before MMAction2, whose OpenCV cannot load on many servers, to be told the remedy in one line."""

from bf_segment.errors import InputError

try:
    import mmaction  # noqa: F401
except ImportError as error:
    if not any(library in str(error) for library in ("libGL", "libg", "libxcb")):
        raise
    raise InputError(
        "OpenCV's desktop build cannot load here; run `pip uninstall -y opencv-python opencv-contrib-python"
        " && pip install --force-reinstall --no-deps opencv-python-headless`"
    ) from error
