"""Who may talk to a server that can run code, and how it ends."""

import http.client
import json
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from urllib.parse import urlsplit

import pytest

from sdfgtool.editor.server import LARGEST_REQUEST, Server
from support import sdfgtool

PROGRAM = "def f(x: float64[N]):\n    for i in range(N):\n        x[i] = 1\n"
SAVE = {"revision": 0, "name": "copy.sdfg", "form": "native"}


def send(url, path, body=None, **headers):
    """To this test's own server, whatever the headers claim."""
    connection = http.client.HTTPConnection("127.0.0.1", urlsplit(url).port, timeout=60)
    content = body if isinstance(body, bytes | None) else json.dumps(body)
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request("GET" if body is None else "POST", path, content, named)
    response = connection.getresponse()
    return response.status, response.read().decode()


@pytest.fixture
def server(editor):
    server = Server(editor(PROGRAM))
    threading.Thread(target=server.http.serve_forever, args=(0.01,)).start()
    yield server
    server.http.shutdown()


def test_only_requests_with_the_token_from_its_own_page_are_served(server, tmp_path):
    url, token, port = server.url, server.token, urlsplit(server.url).port
    assert server.http.socket.getsockname()[0] == "127.0.0.1"
    refused = [
        send(url, "/"),
        send(url, "/?token=%C3%A9"),
        send(url, f"/?token={token}", Host=f"elsewhere.invalid:{port}"),
        send(url, "/save", SAVE),
        send(url, f"/save?token={token}", SAVE),
        send(url, "/save", SAVE, X_Token=token[:-1]),
        send(url, "/save", SAVE, X_Token=token, Origin="http://elsewhere.invalid"),
        send(url, "/save", SAVE, X_Token=token, Origin="null"),
        send(url, "/save", SAVE, X_Token=token, Origin="http://127.0.0.1"),
        send(url, "/save", SAVE, X_Token=token, Host="localhost.invalid", Origin="http://localhost.invalid"),
    ]
    assert [status for status, _ in refused] == [403] * len(refused)
    assert not (tmp_path / "copy.sdfg").exists()
    assert send(url, f"/?token={token}")[0] == 200
    assert send(url, "/save", SAVE, X_Token=token, Origin=f"http://127.0.0.1:{port}")[0] == 200
    assert (tmp_path / "copy.sdfg").exists()


def test_a_request_that_is_too_large_malformed_or_late_is_refused(server):
    def post(path, body, **headers):
        return send(server.url, path, body, X_Token=server.token, **headers)

    assert post("/retype", b"", Content_Length=str(LARGEST_REQUEST + 1))[0] == 413
    assert post("/retype", b"{")[0] == 400
    assert post("/answer", {})[0] == 404
    assert post("/jump", {"revision": 0, "to": "1"}) == (422, '{"error":"at to: expected an integer, found text"}')
    deletion = {"revision": 0, "action": "delete", "ids": [2]}
    assert post("/edit", deletion)[0] == 200
    status, text = post("/edit", deletion | {"ids": [1]})
    assert status == 409 and "another tab" in text


def test_unsaved_work_outlasts_a_crash_an_endless_run_and_one_ctrl_c(serve, recovery_folder):
    process = serve()

    def post(command, **request):
        token = process.url.partition("token=")[2]
        return json.loads(send(process.url, f"/{command}", {"revision": 1} | request, X_Token=token)[1])

    post("retype", revision=0, text="def f(x: int64[1], k: int64):\n    while k == 0:\n        x[0] += x[x[0]]\n")
    assert "crashed with SIGSEGV" in post("run", arguments={"k": "0", "x": f"[{2**45}]"})["error"]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(post, "run", arguments={"k": "0", "x": "[0]"})
        while not wait([running], 0.1).done:
            post("stop")
    assert running.result() == {"error": "stopped"}
    process.send_signal(signal.SIGINT)
    assert "there is unsaved work" in process.stderr.readline() + process.stderr.readline()
    assert "while k == 0" in post("state")["shown"]["text"]
    assert list(recovery_folder.iterdir())
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0 and not list(recovery_folder.iterdir())


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = sdfgtool("edit", "--no-browser", "--port", (port := taken.getsockname()[1]), cwd=tmp_path)
    assert done.returncode == 2 and f"cannot listen on port {port}" in done.stderr
