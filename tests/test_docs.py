"""The manual's examples. `bash` and `python` blocks run, page by page, with networks and schedules shrunk.

A `python` block that begins with a file's name is saved under it. `sh` blocks need real data or a
cluster, so their commands are only parsed; `py` blocks are only compiled.
"""

import json
import re
import shlex
from pathlib import Path

import pytest

from benchmarks.suite.page import Results, headline, results_page
from bf_segment.cli.main import parse
from bf_segment.studies import tables
from bf_segment.studies.analysis import Study
from bf_segment.studies.results import read_study
from tests.helpers import TINY
from tests.test_video import SMALL

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ALIASES = {"python tools/train.py": "bf-segment train", "python tools/test.py": "bf-segment test"}


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        for alias, command in ALIASES.items():
            line = line.replace(alias, command)
        if words := shlex.split(line, comments=True):
            yield words


def shrunk(words):
    if words[0] not in ("train", "crossval", "sweep") or "--dry-run" in words:
        return words
    options = {"train_cfg.max_epochs": 1, "updates_per_epoch": 5}
    if "veb_" not in words[1] and "--import" not in words:
        options["model.head.channels"] = TINY["model.head.channels"]
    if words[1] == "video":
        options |= SMALL | {
            "extractor.options.train_cfg.max_epochs": 1,
            "extractor.options.train_dataloader.sampler.frames": 32,
        }
    pairs = [f"{key}={value}" for key, value in options.items()]
    few = ["--folds", "0", "--workers", "1"] * (words[0] != "train")
    return [*words, *["--cfg-options"] * ("--cfg-options" not in words), *pairs, *few]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_examples_run_and_links_lead_somewhere(cli, page):
    text, names = page.read_text(encoding="utf-8"), {}
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for language, block in re.findall(r"^```(\w+)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if language == "python" and (named := re.match(r"# (\S+\.py)\n", block)):
            Path(named[1]).write_text(block)
        elif language in ("python", "py"):
            code = compile(block, page.name, "exec")
            if language == "python":
                exec(code, names)
        for words in commands(block) if language in ("bash", "sh") else ():
            if language == "bash":
                assert words[0] == "bf-segment"
                status, _, errors = cli(*shrunk(words[1:]))
                assert status == 0, (words, errors)
            elif words[0] == "bf-segment":
                parse(words[1:])
            elif words[0].startswith("tools/"):
                assert (ROOT / words[0]).is_file()


@pytest.mark.parametrize(("name", "stored"), [("laptop", "results.json"), ("full_size", "full_size.json")])
def test_the_results_table_is_the_one_that_the_stored_results_give(cli, name, stored):
    study = Study(read_study(ROOT / "docs/results" / stored))
    assert tables.markdown(tables.configuration_table(study)) in (ROOT / "docs/results/README.md").read_text()
    assert study.configurations.keys() <= set(cli("sweep", f"studies/{name}", "--dry-run")[1].splitlines())


def test_the_suites_page_is_the_one_that_its_stored_results_give_and_the_readme_repeats_its_table():
    stored = json.loads((ROOT / "docs/results/suite.json").read_text())
    assert results_page(stored) == (ROOT / "docs/results/suite.md").read_text()
    assert headline(Results(stored)) in (ROOT / "README.md").read_text()
