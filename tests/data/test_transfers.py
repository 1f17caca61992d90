"""The transfer of one file from a server that misbehaves."""

import hashlib
from pathlib import Path

import numpy as np
import pytest

from dgflow.data.fetch import transfer
from dgflow.data.fetch.source import RemoteFile

CONTENT = np.random.default_rng(0).bytes(300_000)
REMOTE = RemoteFile("f.bin", md5=hashlib.md5(CONTENT).hexdigest())


@pytest.fixture(autouse=True)
def served_file(server):
    server.files["f.bin"] = CONTENT


def fetch(server, *faults, via="http"):
    server.faults = list(faults)
    transfer.download(REMOTE, f"{server.url}/f.bin", Path("f.bin"), via)
    assert Path("f.bin").read_bytes() == CONTENT
    assert [file.name for file in Path().iterdir()] == ["f.bin"]


def test_a_cut_transfer_is_resumed(server):
    fetch(server, "cut")
    assert server.ranges[0] is None and 0 < int(server.ranges[1][6:-1]) <= 150_000


def test_cuts_are_not_counted_while_each_attempt_gets_further(server):
    server.files["f.bin"] = large = CONTENT * 40
    server.faults = ["cut"] * 6
    transfer.download(RemoteFile("f.bin"), f"{server.url}/f.bin", Path("f.bin"))
    assert Path("f.bin").read_bytes() == large and len(server.ranges) == 7


@pytest.mark.parametrize("via", ["http", "drive"])
def test_a_stalled_transfer_is_given_up_and_tried_again(server, monkeypatch, via):
    monkeypatch.setattr(transfer, "TIMEOUT_SECONDS", (15, 0.5))
    fetch(server, "stall", via=via)
    assert len(server.ranges) >= 2


def test_a_server_that_ignores_range_gives_the_whole_file_again(server):
    fetch(server, "cut", "ignore range")


def test_a_busy_server_is_waited_for(server):
    fetch(server, 429, 503)
    assert server.pauses == [7, 7]


@pytest.mark.parametrize("left", [CONTENT, b"bytes of something else"], ids=["whole", "wrong"])
def test_what_an_earlier_run_left_is_used_or_replaced(server, left):
    Path("f.bin.part").write_bytes(left)
    fetch(server)


@pytest.mark.parametrize("faults", [(), ("cut",)])
def test_the_drive_client_gives_the_file(server, faults):
    fetch(server, *faults, via="drive")


@pytest.mark.parametrize(
    ("fault", "requests", "cause"),
    [
        (403, 1, "403"),
        (404, 1, "404"),
        (429, transfer.MAX_STALLED_ATTEMPTS, "429"),
        ("page", 1, "web page"),
        ("disguised page", 1, "web page"),
        ("wrong bytes", 1, "md5 checksum is"),
        ("no byte", transfer.MAX_STALLED_ATTEMPTS, "interrupted"),
    ],
)
def test_failures_are_bounded_named_and_leave_no_file(server, fault, requests, cause):
    with pytest.raises(transfer.TransferFailed, match=cause):
        fetch(server, *[fault] * 10)
    assert len(server.ranges) == requests and not Path("f.bin").exists()
