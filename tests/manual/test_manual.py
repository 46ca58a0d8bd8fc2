"""Runs the examples of README.md and docs/ on generated data, and checks the links between pages.

The blocks of a page run in order, in one directory and one Python namespace. A YAML block is opened
as a config, and is saved if its first line is `# NAME.yaml`. Each loader must deliver a batch. An
HTML comment on the line before a block changes that:

    <!-- not run: REASON -->
    <!-- run with: SETTINGS -->    completes a YAML fragment, in place of FRAGMENT_DEFAULTS
"""

import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

import example_data
import pytest
import yaml
from hub_server import Cdn, Hub
from local_seaweed import KEY, SECRET, Seaweed
from markdown_it import MarkdownIt

import headrace
from headrace._installation import get_command_path

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL_PAGES = [*MANUAL, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", ROOT / "bench/README.md"]
# Tests in tests/python run these pages, with the wheel and with a pretrained model.
TUTORIALS = ["plugins.md", "fine-tuning.md"]
FRAGMENT_DEFAULTS = {"pipeline": "imagenet", "mode": "train", "files": "photos/train"}
# Shell blocks find only these programs, so that none can install or download anything.
SHELL_TOOLS = ["bash", "cat", "ffmpeg", "mkdir"]


class Block(NamedTuple):
    line: int
    language: str
    text: str
    settings: dict | None


def parse_page(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text())


def find_runnable_blocks(page):
    lines = page.read_text().splitlines()
    blocks = []
    for token in parse_page(page):
        if token.type != "fence" or token.info not in ("python", "sh", "yaml"):
            continue
        previous_line = lines[token.map[0] - 1].strip()
        if not re.fullmatch(r"<!-- not run: .+ -->", previous_line):
            match = re.fullmatch(r"<!-- run with: (.+) -->", previous_line)
            settings = match and yaml.safe_load(match[1])
            blocks.append(Block(token.map[0] + 1, token.info, token.content, settings))
    return blocks


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("manual")
    with contextlib.chdir(directory):
        example_data.write_all()
    return directory


@pytest.fixture(scope="module")
def tool_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bin")
    for name in SHELL_TOOLS:
        (directory / name).symlink_to(shutil.which(name))
    (directory / "headrace").symlink_to(get_command_path())
    return directory


@pytest.fixture
def hub(data_directory, start_server, offline_environment, monkeypatch):
    server = start_server(Hub(start_server(Cdn())))
    server.push({f"data/{p.name}": p.read_bytes() for p in data_directory.glob("parquet/*")})
    monkeypatch.setenv("HF_ENDPOINT", server.url)


@pytest.fixture
def s3(data_directory, start_server, offline_environment, monkeypatch):
    if not os.environ.get("WEED"):
        pytest.skip("WEED names no SeaweedFS")
    store = start_server(Seaweed())
    for path in data_directory.glob("data/*"):
        store.put(f"data/imagenet/{path.name}", path.read_bytes())
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{store.port}")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)


def make_namespace():
    """Defines the names that stand for the reader's own code."""
    import torch

    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(3))
    model.register_forward_pre_hook(lambda module, inputs: inputs[0].float())
    model(torch.zeros(1, 224, 224, 3))
    return {
        "headrace": headrace,
        "model": model,
        "optimizer": torch.optim.SGD(model.parameters()),
        "step": lambda *arrays: None,
        "train_step": lambda *arrays: None,
    }


def assert_delivers_batch(loader):
    assert next(iter(loader))


def run_yaml(block):
    match = re.match(r"# (\S+\.yaml)\n", block.text)
    path = Path(match[1] if match else "example.yaml")
    path.write_text(block.text)
    keys = set(yaml.safe_load(block.text))
    defaults = {} if keys & {"pipeline", "features", "mix"} else FRAGMENT_DEFAULTS
    settings = {k: v for k, v in (block.settings or defaults).items() if k not in keys}
    with headrace.Loader(path, **settings) as loader:
        assert_delivers_batch(loader)


def run_python(block, page, namespace):
    previous_values = list(namespace.values())
    exec(compile("\n" * block.line + block.text, page, "exec"), namespace)
    for value in namespace.values():
        is_new = not any(value is previous for previous in previous_values)
        # A loader in a `with` statement is closed by now.
        if (
            is_new
            and isinstance(value, headrace.Loader)
            and "with headrace.Loader" not in block.text
        ):
            assert_delivers_batch(value)


def run_shell(block, tool_directory):
    command = ["bash", "-euo", "pipefail", "-c", block.text]
    environment = os.environ | {"PATH": str(tool_directory)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


@pytest.mark.usefixtures("offline_environment")
@pytest.mark.parametrize(
    "page",
    [p for p in MANUAL if p.name not in TUTORIALS and find_runnable_blocks(p)],
    ids=lambda p: p.name,
)
def test_examples_run(page, data_directory, tool_directory, working_directory, request, subtests):
    blocks = find_runnable_blocks(page)
    text = "".join(block.text for block in blocks)
    assert not re.search(r"https?://|\bray\b", text), "mark web URLs and Ray as not run"
    for scheme, fixture in ("hf://", "hub"), ("s3://", "s3"):
        if scheme in text:
            request.getfixturevalue(fixture)
    shutil.copytree(data_directory, working_directory, dirs_exist_ok=True)
    namespace = make_namespace()
    for block in blocks:
        with subtests.test(f"line {block.line}"):
            match block.language:
                case "yaml":
                    run_yaml(block)
                case "python":
                    run_python(block, page, namespace)
                case "sh":
                    run_shell(block, tool_directory)


def find_anchors(page):
    """Returns the anchors that GitHub derives from the headings."""
    tokens = parse_page(page)
    headings = (tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def find_local_links(page):
    children = (child for token in parse_page(page) for child in token.children or [])
    links = (child.attrs.get("href") or child.attrs.get("src") for child in children)
    return {link for link in links if link and not re.match(r"\w+:", link)}


@pytest.mark.parametrize("page", ALL_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    broken_links = []
    for link in find_local_links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in find_anchors(target)):
            broken_links.append(link)
    assert broken_links == []


def test_readme_lists_every_page():
    targets = {ROOT / link.partition("#")[0] for link in find_local_links(ROOT / "README.md")}
    assert set(MANUAL[1:]) - targets == set()
