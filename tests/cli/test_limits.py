"""Input past a limit is refused, by a process whose memory and processor time are capped."""

import gzip
import resource
import subprocess
import sys

import pytest

from sdfgtool.formats.files import LARGEST_FILE

HEAD = "def f(A: float64[N]):\n "


def refusal(*words, stdin=b""):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    done = subprocess.run([sys.executable, "-m", "sdfgtool", *words], input=stdin, capture_output=True, preexec_fn=cap)
    assert done.returncode == 1 and b"Traceback" not in done.stderr
    return (done.stdout + done.stderr).decode()


def test_a_gzip_bomb():
    assert "more than 256 MiB" in refusal("show", stdin=gzip.compress(bytes(LARGEST_FILE // 16)) * 16 * 40)


def test_an_endless_file():
    assert "more than 256 MiB" in refusal("validate", "/dev/zero")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        pytest.param(HEAD + "A[" + "(" * 9 + "9" + " ** 16)" * 9 + "] = 1", "does not fit in 64 bits", id="tower"),
        pytest.param(HEAD + "A[" + "(" * 3 + "N - N + 9" + " ** 16)" * 3 + "] = 1", "1024 bits", id="coefficient"),
        pytest.param(HEAD + "A[" + "(" * 9 + "N" + " ** 16)" * 9 + "] = 1", "256 factors", id="degree"),
        pytest.param(HEAD + "A[0] = " + "9" * 100_000, "4300 digits", id="digits"),
        pytest.param(HEAD + "A[0] = " + "(" * 100_000 + "1" + ")" * 100_000, "too many nested", id="brackets"),
        pytest.param("[" * 100_000, "depth limit", id="arrays"),
    ],
)
def test_an_expression_that_explodes(text, cause):
    assert cause in refusal("validate", stdin=text.encode())


def test_an_unroll_by_a_billion():
    text = HEAD + "for i in range(1000000000):\n  A[0] += 1"
    assert "at most 1024" in refusal("transform", "-t", "UnrollTransform i", stdin=text.encode())
