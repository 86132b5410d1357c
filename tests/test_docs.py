"""The examples of the README and the docs run, and their links lead somewhere.

A page's `python` blocks, and the `gpusvm` commands of its shell blocks, run in order in one folder
that holds only `examples/`. A block that cannot run so starts with a comment: `# Needs ...`.
"""

import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

markdown_it = pytest.importorskip("markdown_it")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
SHELLS = ("sh", "bash", "shell", "console")


def tokens(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells)
    return markdown_it.MarkdownIt().enable("table").parse(text)


def examples(page):
    """Yield the language and the code of each example. Python keeps the page's line numbers."""
    for block in tokens(page):
        if block.type != "fence" or block.content.startswith("# Needs "):
            continue
        if block.info == "python":
            yield "python", "\n" * (block.map[0] + 1) + block.content
        elif block.info in SHELLS:
            prompt = r"\$ " if block.info == "console" else ""
            lines = block.content.replace("\\\n", " ")
            for command in re.findall(rf"(?:^{prompt}|&& )(gpusvm .*)", lines, re.MULTILINE):
                yield "shell", command


def run_examples(page):
    names = {"__name__": "example"}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            script = f'gpusvm() {{ {shlex.quote(sys.executable)} -m gpusvm "$@"; }}\n{code}'
            done = subprocess.run(["sh", "-c", script], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stderr}"


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    found = tokens(page)
    titles = [found[at + 1].content for at, each in enumerate(found) if each.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def broken_links(page):
    parts = [part for token in tokens(page) for part in token.children or []]
    for link in filter(None, (part.attrGet("href") or part.attrGet("src") for part in parts)):
        url = urlsplit(link)
        target = page.parent / unquote(url.path) if url.path else page
        if url.scheme:
            continue
        anchor = unquote(url.fragment) if target.suffix == ".md" else ""
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    if any("plot." in code for _, code in examples(page)):
        pytest.importorskip("matplotlib").use("agg")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    run_examples(page)


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=lambda page: page.name)
def test_links_resolve(page):
    assert not list(broken_links(page))


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "assert 1 == 2"),
        ("sh", "true && gpusvm \\\n  nonsense"),
        ("console", "$ gpusvm nonsense"),
    ],
)
def test_a_faulty_example_fails_unless_it_is_marked(tmp_path, language, code):
    page = tmp_path / "page.md"
    page.write_text(f"```{language}\n# Needs a cluster.\n{code}\n```\n")
    run_examples(page)
    page.write_text(f"```{language}\n{code}\n```\n")
    with pytest.raises(AssertionError):
        run_examples(page)


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    text = "# C and γ\n[a](#c-and-γ) [b](page.md#other) ![c](gone.png) [d](https://example.org)"
    page.write_text(text, encoding="utf-8")
    assert list(broken_links(page)) == ["page.md#other", "gone.png"]
