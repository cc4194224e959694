"""Whatever happens to a file, it gives a result or an `InputError`."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
from input_output.tables.test_formats import FORMS, PROBLEM

import grl_ppl as grl

ROOT = Path(__file__).parents[2]
ROUNDS = 150
JUNK = [
    *(
        b"",
        b"-1",
        b"0",
        b"1e999",
        b"1e-999",
        b"nan",
        b".inf",
        b"9" * 5000,
        b"null",
        b"true",
        b"0.5",
    ),
    *(
        b"[]",
        b"{}",
        b"[[1]]",
        b"{a: {b: 1}}",
        b"*x",
        b"&x",
        b"!!python/name:os.system",
        b"<<",
        b"?",
    ),
    *(b",", b";", b"\t", b'"', b"\n", b"\r", b" ", b":", b"\0", b"\xff", b"\\ud800", b'"\\ud800"'),
    *(b"state", b"episode", b"step", b"count", b"Total", "²".encode(), b"---", b"%"),
]
LOGS = [
    b"episode,step,state,action,reward\n1,0,NA,3,1\n1,1,no,3,2\n2,0,007,go on,\n2,1,no,,\n",
    b"episode,date,state,action\n1,2024-01-01,NA,3\n1,2024-01-02,no,3\n",
    b"state,action,NA,no,Total\nNA,3,1,2,3\nno,3,0,4,4\n",
    *(FORMS[name] for name in ("csv", "title", "write.table", "gzip", "excel", "parquet")),
]


def mutations(content, seed):
    rng, tokens = random.Random(seed), re.findall(rb"[\w.]+|[^\w.]", content)
    for _ in range(ROUNDS):
        parts = content.splitlines(keepends=True) if rng.random() < 0.25 else list(tokens)
        for _ in range(rng.randint(1, 2)):
            new = rng.choice([[], [rng.choice(JUNK)], [rng.choice(parts)], rng.choices(parts, k=2)])
            at = rng.randrange(len(parts))
            parts[at : at + 1] = new or [b""]
        yield b"".join(parts)


def survivors(path, content, seed, read):
    """What `read` made of the mutations that it accepted. A failure shows the file."""
    for mutated in mutations(content, seed):
        path.write_bytes(mutated)
        try:
            yield read(path)
        except grl.InputError:
            continue
        except Exception as error:
            raise AssertionError(mutated[:2000]) from error


def problem_files():
    pages = (ROOT / "docs" / name for name in ("problems.md", "knowledge.md"))
    blocks = (re.findall(rb"```yaml\n(.*?)```", page.read_bytes(), re.S) for page in pages)
    return [*(found[0] for found in blocks), (ROOT / "models" / "hiv.yaml").read_bytes()]


@pytest.mark.parametrize("seed", range(3))
def test_problem_files(tmp_path, seed):
    def read(path):
        return grl.load_problem(path, log=False)

    found = list(survivors(tmp_path / "p.yaml", problem_files()[seed % 3], seed, read))
    assert 0 < len(found) < ROUNDS
    assert all(grl.Problem.from_dict(p.to_dict()).identity == p.identity for p in found)


@pytest.mark.parametrize("seed", range(len(LOGS)))
def test_logs(tmp_path, seed):
    readers = {
        "log": lambda path: np.asarray(grl.read_log(path, PROBLEM)),
        "alone": lambda path: np.asarray(grl.load_problem(path).counts),
        "choices": lambda path: PROBLEM.with_choices(path).choices.counts,
    }
    for read in readers.values():
        for counts in survivors(tmp_path / "log.csv", LOGS[seed % len(LOGS)], seed, read):
            assert (np.isfinite(counts) & (counts >= 0)).all()
