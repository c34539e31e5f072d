import shutil
import signal
import subprocess
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from sdfgtool.cli.calls import call_arguments
from sdfgtool.editor.runs import Runs
from sdfgtool.editor.workspace import Workspace
from sdfgtool.formats.document import Json


@pytest.fixture(autouse=True)
def recovery_folder(tmp_path_factory, monkeypatch):
    """No test is offered what another has left unsaved."""
    monkeypatch.setenv("XDG_STATE_HOME", str(state := tmp_path_factory.mktemp("state")))
    return state / "sdfgtool/recovery"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """An error in a script, or a load that the page's policy blocks, fails the test."""
    page, errors = browser.new_page(viewport={"width": 1400, "height": 900}), []
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda line: "Content Security Policy" in line.text and errors.append(line.text))
    yield page
    page.close()
    assert not errors


def hear_ctrl_c():
    """A shell's background job inherits that it ignores this signal."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.fixture
def serve(tmp_path):
    """Starts `sdfgtool edit` in the test's folder. Returns the process, which has the `url`."""
    started = []

    def start(*words):
        command = [sys.executable, "-m", "sdfgtool", "edit", "--no-browser", *map(str, words)]
        process = subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=hear_ctrl_c
        )
        started.append(process)
        process.url = process.stdout.readline().strip()
        assert process.url, process.stderr.read()
        return process

    yield start
    for process in started:
        process.kill()
        assert "Traceback" not in process.communicate()[1]


class Editor(Workspace):
    """A workspace whose commands take keywords."""

    def __call__(self, command, **request):
        return self.answer(command, Json({"revision": self.state()["status"]["revision"], **request}))

    def do(self, action, **request):
        return self("edit", action=action, **request)

    @property
    def program(self):
        return self.timeline.program

    @property
    def faults(self):
        return [fault["message"] for fault in self.state()["shown"]["faults"]]


@pytest.fixture
def editor(tmp_path):
    """Opens a file, or text that is first written to one. Each holds the lock on its unsaved work until the end."""
    opened = []

    def open_(content=None, name="program.py"):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content.read_bytes())
        runs = Runs(lambda signature, given, scale: call_arguments(signature, None, given, scale), repeat=2)
        opened.append(Editor(name and tmp_path / name, runs))
        return opened[-1]

    yield open_
    for workspace in opened:
        workspace.recovery.clear()
