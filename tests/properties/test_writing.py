"""Whatever stops a write, the earlier files stay whole."""

import os
import resource
import signal
import stat
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl.cli.app import app
from grl_ppl.io.writing import ABANDONED, staged

BELIEF = grl.fit(grl.Problem.from_dict({"states": 2}))
NEWER = BELIEF.observe(0, 1)


def contents(folder):
    return {p.name: p.read_bytes() if p.is_file() else None for p in folder.rglob("*")}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@contextmanager
def room_for(size):
    """Writing beyond `size` bytes of any file fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # Python would keep a file cut short.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture
def saved(tmp_path):
    BELIEF.save(path := tmp_path / "belief.nc")
    return path


@pytest.fixture
def log(tmp_path):
    (path := tmp_path / "log.csv").write_text("state,next_state\n0,1\n1,1\n")
    return path


@pytest.mark.parametrize("share", [0, 0.1, 0.99])
def test_a_full_disk_leaves_a_belief_and_no_litter(share, saved, tmp_path):
    before = contents(tmp_path)
    for path in saved, tmp_path / "new" / "folder" / "belief.nc":
        size = int(share * saved.stat().st_size)
        with pytest.raises(grl.InputError, match="cannot write here"), room_for(size):
            NEWER.save(path)
    assert contents(tmp_path) == before


def test_a_full_disk_leaves_the_folder_of_a_posterior(log, tmp_path):
    sample = "sample", log, "--out", (out := tmp_path / "out")
    assert command(*sample).exit_code == 0
    before = contents(out)
    for size in 0, 3000, 20_000, len(before["posterior.nc"]) - 1:
        with room_for(size):
            result = command(*sample, "--seed", 1)
        assert result.exit_code == 2
        assert result.stderr == (
            f"error: {out}: cannot write here (File too large). Choose another place.\n"
        )
        assert contents(out) == before


def test_a_full_disk_leaves_a_report(tmp_path):
    (report := grl.check(grl.Problem.from_dict({"states": 1}))).save(tmp_path)
    before = contents(tmp_path)
    for size in 3000, max(map(len, before.values())) - 1:
        with pytest.raises(grl.InputError, match="File too large"), room_for(size):
            report.save(tmp_path)
        assert contents(tmp_path) == before


def test_a_failure_within_a_set_of_files_names_the_users_folder(tmp_path):
    with pytest.raises(grl.InputError) as error, room_for(0), staged(tmp_path) as scratch:
        BELIEF.save(scratch / "belief.nc")
    assert str(error.value).startswith(f"{tmp_path}: cannot write here")


def test_an_update_can_replace_its_own_input(saved, log, tmp_path):
    update, before = ("update", tmp_path, "--log", log, "--out", tmp_path), contents(tmp_path)
    with room_for(1000):
        assert command(*update).exit_code == 2
    assert contents(tmp_path) == before
    assert command(*update).exit_code == 0
    assert grl.load_belief(saved).counts.total == 2


def test_an_interrupt_while_writing_leaves_the_earlier_file(saved, tmp_path, monkeypatch):
    def interrupted(path, content):
        with path.open("wb") as file:
            file.write(content[:100])
        raise KeyboardInterrupt

    before = contents(tmp_path)
    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        NEWER.save(saved)
    assert contents(tmp_path) == before


def write_both(folder, text):
    with staged(folder) as scratch:
        for name in "ab":
            (scratch / name).write_text(text)


def test_an_interrupt_between_two_files_does_not_mix_two_results(tmp_path, monkeypatch):
    def interrupted(path, target, replace=Path.replace):
        if target.name == "b":
            time.sleep(0.05)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            time.sleep(0.05)
        return replace(path, target)

    write_both(tmp_path, "old")
    monkeypatch.setattr(Path, "replace", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs have none.
    with pytest.raises(KeyboardInterrupt):
        write_both(tmp_path, "new")
    signal.signal(signal.SIGINT, handler)
    assert contents(tmp_path) == {"a": b"new", "b": b"new"}


KILLED = """
import os, pathlib, signal, sys
from grl_ppl.io.writing import staged
with staged(pathlib.Path(sys.argv[1])) as scratch:
    (scratch / "belief.nc").write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_kill_leaves_the_earlier_file_and_a_later_save_tidies_up(saved, tmp_path):
    before = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before
    (scratch,) = set(tmp_path.iterdir()) - {saved}
    NEWER.save(saved)
    assert scratch.exists(), "another process might still be writing there"
    for path in scratch, *scratch.iterdir():
        os.utime(path, (time.time() - ABANDONED - 1,) * 2)
    NEWER.save(saved)
    assert list(tmp_path.iterdir()) == [saved]


def test_a_link_is_followed_and_permissions_are_kept(saved, tmp_path):
    (link := tmp_path / "work" / "current.nc").parent.mkdir()
    link.symlink_to(Path("..") / saved.name)
    saved.chmod(0o600)
    NEWER.save(link)
    assert link.is_symlink()
    assert grl.load_belief(saved).counts.total == 1
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert set(contents(tmp_path)) == {"belief.nc", "work", "current.nc"}


def test_only_an_ordinary_writable_file_is_replaced(saved, tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "folder").mkdir()
    before = contents(tmp_path)
    monkeypatch.setattr(os, "access", lambda *_: False)  # The superuser may write to anything.
    for name in "pipe", "loop", "folder", saved.name:
        with pytest.raises(grl.InputError, match=f"{name} is (not an ordinary|a folder|read-only)"):
            NEWER.save(tmp_path / name)
    assert contents(tmp_path) == before
