import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bf_segment.cli.main import COMMANDS
from tests.helpers import assert_refused, tiny_options

SHIPPED = "*.py", "*.jinja", "*.js", "*.css"
ROOT = Path(__file__).parents[1]


def run(*words, **options):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def files(root, *patterns):
    return {path.relative_to(root) for pattern in patterns for path in root.rglob(pattern)}


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_an_installed_copy_is_whole_and_trains_outside_the_checkout(tmp_path, folder, way):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "data", "work_dirs", "build", "__pycache__", "*.egg-info")
    )
    if way == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path / "dist", source)  # through an sdist
        requirement = next((tmp_path / "dist").glob("*.whl"))
    else:
        for words in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All"],
        ):
            run("git", *words, cwd=source)
        requirement = f"git+{source.as_uri()}"
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--ignore-requires-python",  # GPU hosts run these tests on their own Python
        "--no-build-isolation",
        "--target",
        site,
        requirement,
    )
    wanted = files(ROOT / "bf_segment", *SHIPPED) | {"configs" / path for path in files(ROOT / "configs", "*.py")}
    assert files(site / "bf_segment", *SHIPPED) == wanted

    shutil.rmtree(source)
    (site / "bf_segment/configs/installed_only.py").write_text('_base_ = ["./bf_mstcn_wmax3.py"]\n')
    (tmp_path / "mine.py").write_text('_base_ = ["bf_segment::installed_only.py"]\n')
    command = "train", "mine.py" if way == "git" else "installed_only", "--data-root", folder, *tiny_options()
    best = run(site / "bin" / "bf-segment", *command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)})
    assert (tmp_path / best.strip()).is_file()


def test_quick_commands_import_nothing_heavy(folder):
    annotations = str(folder / "annotations")
    commands = [
        ["check", str(folder)],
        ["evaluate", annotations, annotations],
        ["convert", annotations, str(folder / "csv")],
    ]
    code = f"""
import contextlib, sys
from bf_segment.cli.main import main
assert not any(main(words) for words in {commands!r})
for name in {list(COMMANDS)!r}:
    with contextlib.suppress(SystemExit):
        main([name, "--help"])
print(sorted({{"torch", "mmengine", "numba", "matplotlib", "pandas", "av", "scipy"}} & sys.modules.keys()))
"""
    assert run(sys.executable, "-c", code).splitlines()[-1] == "[]"


def test_a_desktop_opencv_on_a_server_gets_its_remedy(tmp_path):
    (tmp_path / "cv2.py").write_text("raise ImportError('libGL.so.1: cannot open shared object file')")
    command = [sys.executable, "-m", "bf_segment", "delay", "bf_mstcn_wmax3"]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True)
    assert_refused((done.returncode, "", done.stderr), "opencv-python-headless")


def test_a_package_that_a_light_install_lacks_is_named_in_one_line(cli, folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    (folder / "a.xlsx").write_text("")
    assert_refused(cli("convert", folder / "a.xlsx", "a.csv"), "openpyxl", "install")
    monkeypatch.setitem(sys.modules, "bf_segment.cli.evaluate", None)  # as if what the command imports were absent
    assert_refused(cli("evaluate", "a", "b"), "install")


def test_a_wrong_flag_is_one_line(cli):
    assert_refused(cli("convert", "a", "b", "--fps", "0"), "--fps", "'0'")
    assert_refused(cli("evaluate", "a"), "truth")
