"""Wall time and peak memory of whole commands, with an empty and a warm compilation cache.

Run on Linux: uv run python -m benchmarks.commands
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

COMMANDS = [
    "--help",
    "check",
    "check --out {scratch}/results",
    "check hiv",
    "check bus_engine",
    "check frozen_lake",
    "sample frozen_lake",
    "fit frozen_lake",
]


def measure(arguments: list[str], cache: str) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
    command = [str(Path(sys.executable).with_name("grl")), *arguments]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
    began = time.perf_counter()
    process = subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"grl {' '.join(arguments)} did not pass")
    return time.perf_counter() - began, usage.ru_maxrss / 2**20


if __name__ == "__main__":
    print("| command | cold (s) | warm (s) | peak memory (GB) |\n" + "|---" * 4 + "|")
    for line in COMMANDS:
        with TemporaryDirectory() as scratch:
            arguments = [word.format(scratch=scratch) for word in line.split()]
            (cold, memory), (warm, _) = (measure(arguments, f"{scratch}/cache") for _ in range(2))
        print(f"| `grl {line.format(scratch='.')}` | {cold:.1f} | {warm:.1f} | {memory:.2f} |")
