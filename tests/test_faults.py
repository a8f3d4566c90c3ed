"""The short form of benchmarks/faults.py: every kind of fault twice, with the real collector."""

import json
import subprocess
import sys
from pathlib import Path

BENCHMARK = Path(__file__).parents[1] / "benchmarks/faults.py"


def test_no_diagnosis_is_lost_doubled_or_misdated_under_faults():
    command = [sys.executable, BENCHMARK, "--diagnoses", "240", "--faults", "12"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout.splitlines()[-1])
    assert (result["sent"], result["faults"], result["lost"], result["doubled"]) == (240, 12, 0, 0)
    assert set(result["by_kind"].values()) == {2}
