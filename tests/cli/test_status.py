"""Status 1 means that a check failed, and nothing else."""

import os
import subprocess
import sys

import numpy as np
import pytest
from jax.errors import JaxRuntimeError
from typer.testing import CliRunner

from grl_ppl.cli.app import app


def fit_with(monkeypatch, place, error):
    def broken(*_, **__):
        raise error

    monkeypatch.setattr(place, broken)
    return CliRunner().invoke(app, ["fit", "hiv"], catch_exceptions=False)


@pytest.mark.parametrize(
    ("place", "error"),
    [
        ("cli.jobs.fit_with_health", MemoryError()),
        ("cli.jobs.fit_with_health", JaxRuntimeError("RESOURCE_EXHAUSTED: Failed to allocate")),
        ("cli.output.show", JaxRuntimeError("INTERNAL: Error dispatching: Out of memory")),
        ("io.files.require_size", MemoryError()),
    ],
)
def test_too_little_memory(monkeypatch, place, error):
    result = fit_with(monkeypatch, f"grl_ppl.{place}", error)
    (message,) = result.stderr.splitlines()
    assert result.exit_code == 3
    assert "not enough memory" in message


@pytest.mark.parametrize("error", [np.linalg.LinAlgError("odd"), EOFError("odd")])
def test_any_other_crash_shows_its_traceback(monkeypatch, error):
    result = fit_with(monkeypatch, "grl_ppl.cli.jobs.fit_with_health", error)
    assert result.exit_code == 4
    assert "Error: odd" in result.stderr


def test_a_closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-c", "from grl_ppl.cli.app import app; app()", "fit", "hiv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (result.returncode, result.stderr) == (141, b"")
