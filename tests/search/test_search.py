import dataclasses
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support.proposals import FixedProposal, FixedProposer

import mapo
from mapo.rewrite import Constraints
from mapo.search import SearchRequest, search_kernel

ADD = """\
__global__ void add(const float* a, float* b, int rows, int cols) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    int col = blockIdx.y * blockDim.y + threadIdx.y;
    if (row < rows && col < cols) b[row * cols + col] += a[row * cols + col];
}"""
OPTIONS = "--grid ceil(rows/32),ceil(cols/4) --block 32,4 --arg rows=512 --arg cols=512"
EXCHANGED = FixedProposal(
    "exchanged",
    ADD.replace("int row =", "int c_l =").replace("int col =", "int row =").replace("c_l", "col"),
    ("ceil(cols/32)", "ceil(rows/4)"),
)
PLENTY_OF_TIME = 600


@pytest.fixture
def source(write):
    return write(f"// mapo: {OPTIONS} --gpu t4\n{ADD}\n")


def search_among(proposals, source, monkeypatch, seconds=PLENTY_OF_TIME):
    monkeypatch.setattr("mapo.search.loop.StrategyProposer", lambda *_: FixedProposer(proposals))
    return search_kernel(mapo.load(source), SearchRequest(Constraints(), source.parent, seconds))


def variant(name, old, new):
    return dataclasses.replace(EXCHANGED, recipe_text=name, definition=EXCHANGED.definition.replace(old, new))


def test_nothing_that_a_proposer_says_is_trusted(source, monkeypatch):
    proposals = [
        variant("fast and wrong", "+= a[row * cols + col]", "= 0"),
        variant("does not compile", "+=", "+= ="),
        FixedProposal("crashes", "", ()),
        EXCHANGED,
    ]
    result = search_among(proposals, source, monkeypatch)
    assert (result.changed, result.recipe, result.verdict.equivalent) == (True, "exchanged", True)
    reasons = {rejection.recipe: rejection.reason for rejection in result.rejections}
    assert reasons.keys() == {"fast and wrong", "does not compile", "crashes"}
    assert reasons["fast and wrong"].startswith("not equivalent")


def test_of_two_that_tie_the_smaller_diff_wins(source, monkeypatch):
    wordy = variant("wordy", "    if (row <", "    // One.\n    // Two.\n    if (row <")
    assert search_among([wordy, EXCHANGED], source, monkeypatch).recipe == "exchanged"


def test_with_only_wrong_candidates_the_input_stays(source, monkeypatch):
    result = search_among([variant("wrong", "+=", "-=")], source, monkeypatch)
    assert (result.changed, result.verdict, result.source.text) == (False, None, source.read_text())
    assert result.after is result.before
    assert "passed verification" in result.notes[0]


def test_a_gain_that_only_the_quick_analysis_sees_changes_nothing(source, monkeypatch):
    def flattering(ranking, candidate):
        ranking._candidates.append(dataclasses.replace(candidate, time_us=candidate.time_us / 2))

    monkeypatch.setattr("mapo.search.ranking.Ranking.add", flattering)
    result = search_among(
        [FixedProposal("the same", ADD, ("ceil(rows/32)", "ceil(cols/4)"))], source, monkeypatch
    )
    assert (result.changed, result.notes[0]) == (False, "No rewrite is predicted to gain 10%.")


def test_a_proposal_that_hangs_is_stopped_by_the_budget(source, monkeypatch):
    result = search_among([FixedProposal("hangs", "", ())], source, monkeypatch, seconds=1)
    assert not result.changed
    assert any("--budget" in note for note in result.notes)


def test_optimize_end_to_end_from_the_command_line_alone(cli, write, tmp_path):
    write("#define REAL float\n", "types.h")
    source = write(f'#include "types.h"\n__global__ void other() {{}}\n{ADD.replace("float", "REAL")}\n')
    output = tmp_path / "fast.cu"
    words = [source, "--kernel", "add", *OPTIONS.split(), "--gpu", "t4", "--json"]
    document = cli("optimize", *words, "-o", output, "--budget", PLENTY_OF_TIME).json
    assert document["changed"]
    assert document["speedup"] == document["before"]["time_us"] / document["after"]["time_us"] >= 1.1

    a, b = np.random.default_rng(0).random((2, 37, 45), np.float32)
    fast = mapo.load(output, args={"rows": 37, "cols": 45, "a": a, "b": b})
    np.testing.assert_array_equal(mapo.run(fast).buffers["b"], (a + b).ravel())
    assert cli("verify", source, output).status == 0

    again = tmp_path / "again.cu"
    report = cli("optimize", *words[:-1], "-o", again, "--recipe", write(document["recipe"], "recipe")).out
    assert again.read_bytes() == output.read_bytes()
    assert "Predicted speed-up" in report
    assert "+// Rewritten by Mapo" in report


def test_a_kernel_with_nothing_to_gain_is_copied(cli, write, tmp_path):
    source = write(
        b"// mapo: --grid 1 --block 32\r\n__global__ void k(int* p) { p[threadIdx.x] = 1; } // \xe9"
    )
    answer = cli("optimize", source, "-o", tmp_path / "out.cu")
    assert "No rewrite is predicted to gain 10%" in answer.out
    assert (tmp_path / "out.cu").read_bytes() == source.read_bytes()


def test_a_search_that_had_no_time_says_so_first(cli, source, tmp_path):
    words, page = ("optimize", source, "--budget", "0.001"), tmp_path / "page.html"
    told = "The search ran out of time before any candidate"
    report = cli(*words, "--html", page).out
    assert report.startswith(told)
    assert page.read_text().index(told) < page.read_text().index("The kernel is unchanged")
    assert "predicted to gain" not in report + page.read_text()
    document = json.loads(cli(*words, "--json").out)
    assert (document["timed_out"], document["changed"], document["candidates"]) == (True, False, 0)
    assert document["notes"][0].startswith(told)


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_earlier_output_and_no_process(source, write, interrupt):
    earlier = write("earlier", "out.cu")
    # A job in the background inherits an order to ignore SIGINT.
    command = ["env", "--default-signal=INT", sys.executable, "-m", "mapo", "optimize", source, "-o", earlier]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        assert process.stderr.readline().startswith("Analysing")
        time.sleep(0.3)
        os.killpg(process.pid, interrupt)
        rest = process.stderr.read()  # ends only when every worker has gone
    assert process.returncode == 130
    assert "Traceback" not in rest
    assert earlier.read_text() == "earlier"
    assert sorted(path.name for path in Path(source.parent).iterdir()) == ["kernel.cu", "out.cu"]
