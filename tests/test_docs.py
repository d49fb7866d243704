"""The manual's examples, tables and links hold."""

import re
import shlex
from pathlib import Path

import pytest

import gridfold
from gridfold.arguments import build_parser

CHECKOUT = Path(__file__).resolve().parent.parent
PAGES = [*CHECKOUT.glob("*.md"), *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def text(page):
    return (CHECKOUT / "docs" / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text(page), re.DOTALL)


def command_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("gridfold ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_parse_and_links_lead_somewhere(page):
    for arguments in command_lines(page):
        build_parser().parse_args(arguments[: arguments.index(">")] if ">" in arguments else arguments)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text(page)):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", text(target))
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-").lower() for each in headings]
    for file in re.findall(r"`(?:python )?((?:bench|tests|tb|rtl|examples)/[\w/]+\.\w+)", text(page)):
        assert (CHECKOUT / file).exists()


def test_the_commands_of_the_usage_page_run(cli):
    for arguments in command_lines("usage.md"):
        arguments, saved = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, "out")
        done = cli(*arguments)
        assert done.status == 0, done.err
        Path(saved).write_text(done.out)
    assert Path("c.npz").exists()
    assert Path("run.fst").exists()


@pytest.mark.parametrize(
    ("page", "printed"),
    [("usage.md", r"\[\] \(24, 24\)\n$"), ("explain.md", r"'useful': 116195328"), ("sweep.md", r"rows=\d+")],
)
def test_the_python_example_runs(capsys, page, printed):
    (example,) = blocks(page, "python")
    exec(example, {})
    assert re.search(printed, capsys.readouterr().out)


def test_the_example_files_are_read():
    examples = [(kind, block) for kind in ("csv", "yaml") for block in blocks("files.md", kind)]
    macs = []
    for kind, block in examples:
        Path(f"example.{kind}").write_text(block)
        macs.append(gridfold.solve(f"example.{kind}", "eyeriss-like").macs)
    assert macs == [30 * 30 * 3 * 3 * 3 * 16, 196 * 384 * 192, 16 * 32 * 3 * 100]


def test_the_table_of_bottlenecks_is_current():
    rows = re.findall(r"(?m)^\| `(gemm:\w+)` \| ([\d| ]+) \| `(\w+)` \|$", text("explain.md"))
    assert len(rows) == 2
    for workload, figures, bottleneck in rows:
        why = gridfold.explain(workload, "systolic-4x4", dataflow="os", overlap=False, suggest=False)
        slots = why.slots | why["total"]["causes"]
        found = [slots[name] // 16 for name in ("useful", "edge", "fill_drain", "traffic", "latency")]
        assert figures == " | ".join(map(str, [why.result.predicted.cycles, *found]))
        assert bottleneck == why.bottleneck
