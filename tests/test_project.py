"""Promises about the project as a whole: its public names, its imports, its docs and launcher."""

import importlib
import inspect
import json
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ["", ".analysis", ".autograd", ".backends", ".data", ".devices", ".errors"]
PACKAGES += [".course", ".formats", ".nn", ".nn.init", ".optim", ".plots", ".training"]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def public_surface():
    """Every public name, with the arguments of what can be called."""
    for package in PACKAGES:
        module = importlib.import_module(f"rnncore{package}")
        for name in module.__all__:
            value = getattr(module, name)
            yield f"rnncore{package}.{name}{arguments(value)}"
            if inspect.isclass(value) and package and not issubclass(value, Exception):
                for member, item in inspect.getmembers(value):
                    if not member.startswith("_"):
                        yield f"rnncore{package}.{name}.{member}{arguments(item)}"


def arguments(value):
    if not inspect.isfunction(value.__init__ if inspect.isclass(value) else value):
        return ""
    return f"({', '.join(inspect.signature(value).parameters)})"


def test_the_public_surface_is_the_listed_one():
    """A released line may gain optional arguments, and must never be removed."""
    listed = (ROOT / "tests" / "files" / "public.txt").read_text("utf-8").splitlines()
    assert sorted(public_surface()) == listed


def python(program):
    return subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, encoding="utf-8")


def test_importing_loads_nothing_heavy():
    loaded = python("import sys, rnncore; rnncore.Run('co2'); print(*sys.modules)").split()
    assert not {"llvmlite", "cupy", "pandas", "plotly", "streamlit"} & set(loaded)


def test_training_and_comparing_need_only_the_engines_libraries():
    absent = ["pandas", "plotly", "streamlit", "chardet", "onnx", "h5py", "threadpoolctl", "torch"]
    printed = python(
        f"import sys; sys.modules.update(dict.fromkeys({absent}))\n"
        "import rnncore.cli; print(rnncore.train('co2', steps=2).status)\n"
        "rnncore.cli.main(['compare', '--no-speed', '--length=3'])"
    )
    assert "finished" in printed
    assert "Verdict: agrees" in printed


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """A folder that holds the files which examples read, and where figures are not opened."""
    rows = "".join(f"{2015 + k // 12}-{k % 12 + 1:02},{100 + k + k % 12}\n" for k in range(96))
    (tmp_path / "sales.csv").write_text(f"Month,Sales\n{rows}", encoding="utf-8")
    shutil.copytree(ROOT / "rnncore/data/series", tmp_path / "rnncore/data/series")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("plotly.graph_objects.Figure.show", lambda figure: figure.to_json())


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in PAGES if "```python" in page.read_text("utf-8")], ids=lambda p: p.name
)
def test_examples_in_the_docs_run(scratch, page):
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_in_the_docs_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_api_reference_is_current():
    builder = runpy.run_path(str(ROOT / "docs" / "build_api.py"))
    assert builder["built"]() == builder["PAGE"].read_text("utf-8"), "run docs/build_api.py"


@pytest.mark.slow
def test_the_tour_runs_and_its_assertions_hold(scratch):
    path = ROOT / "notebooks" / "00_tour.ipynb"
    cells = json.loads(path.read_text("utf-8"))["cells"]
    code = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    assert "assert " in code
    exec(code, {})
