"""Programs and commands under mpiexec."""

import json
import re
import sys

import numpy as np
import pytest
from messaging import every_routine, expected_on, given_to, mpiexec, needs_mpi

from support import EXAMPLES, assert_same, sdfgtool

pytestmark = [pytest.mark.long, needs_mpi]
HEAT = EXAMPLES / "heat_mpi"
FAILING = """
def f(A: float64[4], case: int64, far: int64[1]):
    rank: int32
    mpi.rank(rank)
    if rank == 1 and case == 1:
        mpi.send(A, dest=5, tag=0)
    if rank == 1 and case == 2:
        A[far[0]] = 1
    mpi.allreduce(A, A)
"""


def command(ranks, *words, cwd):
    return mpiexec(ranks, "-m", "sdfgtool", *words, cwd=cwd)


@pytest.mark.parametrize("ranks", [1, 4])
def test_every_routine_with_inputs_for_each_rank(ranks, tmp_path):
    (tmp_path / "p.sdfg").write_text(every_routine(ranks))
    for rank in range(ranks):
        np.savez(tmp_path / f"in{rank}.npz", **given_to(rank, ranks))
    done = command(ranks, "run", "p.sdfg", "--inputs", "in{rank}.npz", "-o", "out{rank}.npz", cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    for rank in range(ranks):
        assert_same(np.load(tmp_path / f"out{rank}.npz"), expected_on(rank, ranks))


def test_the_heat_equation_has_one_result_on_1_2_and_4_ranks():
    runs = [mpiexec(ranks, HEAT / "solve.py") for ranks in (1, 2, 4)]
    assert [done.returncode for done in runs] == [0] * 3, runs
    assert len({done.stdout for done in runs}) == 1
    assert "digest" in runs[0].stdout


def test_profile_names_the_slowest_rank_and_the_waiting(tmp_path):
    built = sdfgtool("build", HEAT / "heat.sdfg.py", "-o", tmp_path / "heat")
    assert built.returncode == 0, built.stderr
    for rank, rows in enumerate((2, 2000)):
        np.savez(tmp_path / f"{rank}.npz", u=np.ones((rows + 2, 200)), mean=np.zeros(1), rounds=5)
    done = command(2, "profile", "heat", "--inputs", "{rank}.npz", "--repeat", 5, "--json", cwd=tmp_path)
    report = json.loads(done.stdout)
    assert [each["rank"] for each in report["ranks"]] == [0, 1]
    assert report["ranks"][report["slowest_rank"]]["working_ms"] == max(e["working_ms"] for e in report["ranks"])
    assert all(0 < each["waiting_ms"] <= each["median_ms"] for each in report["ranks"])


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--inputs", "{rank}.npz"], 2, "rank 1: .*1.npz"),
        (["--inputs", "none.npz"], 2, "rank 0: .*none.npz"),
        (["--inputs", "0.npz", "-o", "out.npz"], 2, "several ranks would write out.npz"),
        (
            ["--inputs", "0.npz", "-D", "case=1"],
            1,
            r"rank 1: mpi.send \(id \d+\), p.sdfg:6: the dest is 5, but the last rank is 1",
        ),
        (["--inputs", "0.npz", "-D", "case=2"], None, "rank 1: the program crashed with SIGSEGV"),
    ],
)
def test_a_failure_on_one_rank_ends_the_job_with_one_message(options, status, message, tmp_path):
    (tmp_path / "p.sdfg").write_text(FAILING)
    np.savez(tmp_path / "0.npz", A=np.ones(4), case=0, far=[1 << 50])
    done = command(2, "run", "p.sdfg", *options, cwd=tmp_path)
    assert done.returncode == status if status else done.returncode
    assert re.fullmatch(f"sdfgtool: .*{message}.*\n", done.stderr), done


def test_a_rank_that_cannot_read_the_program_ends_the_job(tmp_path):
    (tmp_path / "p.sdfg").write_text(FAILING)
    done = command(1, "run", "p.sdfg", ":", "-n", 1, sys.executable, "-m", "sdfgtool", "run", "none", cwd=tmp_path)
    assert done.returncode
    assert done.stderr == "sdfgtool: rank 1: none: No such file or directory\n"


def test_an_exception_in_a_script_does_not_leave_the_others_waiting(tmp_path):
    script = f"""import numpy, sdfgtool
f = sdfgtool.loads({FAILING!r}).compile()
f(A=numpy.ones(4), case=1, far=numpy.zeros(1, int))"""
    done = mpiexec(2, "-c", script)
    assert done.returncode
    assert done.stderr.count("the dest is 5") == 1


def test_a_lone_rank_fails_where_it_would_wait_forever():
    done = sdfgtool("run", stdin="def f(A: float64[4]):\n    mpi.recv(A, source=0, tag=0)")
    assert done.returncode == 1
    assert "would wait forever" in done.stderr


def test_the_interpreter_refuses_several_ranks():
    done = sdfgtool("run", HEAT / "heat.sdfg.py", "--backend", "interpret", PMI_SIZE="2", PMI_RANK="0")
    assert done.returncode == 2
    assert "on one rank, but mpiexec has started 2" in done.stderr
