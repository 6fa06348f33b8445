import logging
import subprocess
import sys
import time

import pytest
from huggingface_hub import constants

from evaluator.assets.hub import fetch_hub_file
from evaluator.errors import InputError


def test_a_file_is_announced_and_downloaded_once(hub, caplog):
    hub.files["/datasets/lab/sums/resolve/v2/data/test.parquet"] = b"x" * 200_000
    with caplog.at_level(logging.INFO, "evaluator"):
        path = fetch_hub_file("lab/sums", "data/test.parquet", repo_type="dataset", revision="v2")
        hub.requests.clear()
        assert fetch_hub_file("lab/sums", "data/test.parquet", repo_type="dataset", revision="v2") == path
    assert path.read_bytes() == b"x" * 200_000
    assert hub.requests == []
    assert caplog.text.count("Downloading lab/sums/data/test.parquet (200 kB)") == 1


def test_two_processes_share_one_quiet_download(hub):
    hub.files["/lab/tiny/resolve/main/a.bin"] = b"x" * 200_000
    script = (
        "from evaluator.assets.hub import fetch_hub_file; print(fetch_hub_file('lab/tiny', 'a.bin').stat().st_size)"
    )
    command = [sys.executable, "-c", script]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) for _ in range(2)]
    assert [process.communicate() for process in processes] == [(b"200000\n", b"")] * 2
    assert [method for method, *_ in hub.requests].count("GET") == 1


def test_telemetry_is_off_though_the_hub_was_imported_first(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    hub.files["/lab/tiny/resolve/main/a.bin"] = b"x"
    fetch_hub_file("lab/tiny", "a.bin")
    assert constants.HF_HUB_DISABLE_TELEMETRY


@pytest.mark.parametrize(
    ("refusal", "message"),
    [
        ((404, "EntryNotFound"), "has no such file"),
        ((404, "RevisionNotFound"), "has no revision 'v9'"),
        ((401, "RepoNotFound"), "has no such model"),
        ((403, "GatedRepo"), "gated; accept its terms .* HF_TOKEN"),
        ((503, ""), "HTTP 503"),
    ],
)
def test_a_refusal_names_its_cause(hub, refusal, message):
    hub.refusal = refusal
    with pytest.raises(InputError, match=f"^cannot get lab/tiny/a.bin: .*{message}.*$"):
        fetch_hub_file("lab/tiny", "a.bin", revision="v9")


def test_offline_the_error_comes_at_once_and_says_which_file_to_get(point_hub_at, closed_address):
    point_hub_at(closed_address)
    started = time.monotonic()
    with pytest.raises(InputError, match=f"get http://{closed_address}/datasets/lab/sums/resolve/main/test.jsonl "):
        fetch_hub_file("lab/sums", "test.jsonl", repo_type="dataset")
    assert time.monotonic() - started < 10


def test_a_cache_that_cannot_be_written_is_not_blamed_on_the_network(hub, tmp_path):
    hub.files["/lab/tiny/resolve/main/a.bin"] = b"x"
    (tmp_path / "hub").touch()
    with pytest.raises(InputError, match=r"cannot write to .* set HF_HUB_CACHE"):
        fetch_hub_file("lab/tiny", "a.bin")


def test_a_malformed_repository_name_is_explained(hub):
    with pytest.raises(InputError, match="write it as owner/name"):
        fetch_hub_file("a/b/c", "a.bin")
