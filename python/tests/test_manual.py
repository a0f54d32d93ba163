"""A page's `python` blocks, joined, are a program. The tutorial's prints its `text` blocks."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, run_python

import tilewright as tw


def blocks(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S))


PAGES = [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if blocks(page, "python")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path):
    printed = run_python(blocks(page, "python"), tmp_path)
    if expected := blocks(page, "text"):
        assert printed == expected


def test_the_stubs_accept_the_manual_and_refuse_a_mistake(tmp_path):
    for name in ["README.md", "docs/tutorial.md", "docs/python.md"]:
        (tmp_path / f"{Path(name).stem}.py").write_text(blocks(ROOT / name, "python"))
    (tmp_path / "mistake.py").write_text("import tilewright as tw\ntw.estimate(tw.Tensor(1))\n")
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--no-error-summary", "--cache-dir=/dev/null", "."],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(tw.__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    (complaint,) = checked.stdout.splitlines()
    assert complaint.startswith("mistake.py:2") and '"Graph"' in complaint
