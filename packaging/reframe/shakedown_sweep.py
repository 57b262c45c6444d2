"""Runs `shakedown sweep` as a ReFrame check:

reframe -c shakedown_sweep.py -r -S num_tasks=64
"""

import json
from pathlib import Path
from typing import Any

import reframe as rfm
import reframe.utility.sanity as sn
from reframe.core.backends import getlauncher
from reframe.core.builtins import performance_function, run_before, sanity_function, variable


@rfm.simple_test
class ShakedownSweep(rfm.RunOnlyRegressionTest):
    descr = "A finite element solve gives one answer at every rank count"
    valid_systems = ["*"]
    valid_prog_environs = ["*"]
    executable = "shakedown"
    num_tasks = 4
    keep_files = ["sweep"]

    # Further flags for the sweep, as a shell would take them: "--cells 128 --order 2".
    flags = variable(str, value="")

    @run_before("run")
    def sweep_the_allocation(self) -> None:
        # Shakedown launches each count by itself.
        self.job.launcher = getlauncher("local")()
        self.executable_opts = ["sweep", "--ranks", f"1..{self.num_tasks}", "--out", "sweep", self.flags]

    def summary(self) -> Any:
        return json.loads(Path(self.stagedir, "sweep", "summary.json").read_text())

    @sanity_function
    def every_count_passed(self) -> Any:
        started = Path(self.stagedir, "sweep", "summary.json").exists()
        sn.evaluate(sn.assert_true(started, "the sweep did not start: see the job's error output"))
        summary = self.summary()
        # ReFrame formats the message, so braces in it are doubled.
        headline = summary["headline"].replace("{", "{{").replace("}", "}}")
        return sn.assert_eq(summary["verdict"], "pass", headline)

    def largest(self, figure: str) -> float:
        """A figure of the largest count that had a core for each rank."""
        return float(self.summary()["scaling"][0]["points"][-1][figure])

    @performance_function("unknowns/s")
    def throughput(self) -> float:
        return self.largest("unknowns_per_second")

    @performance_function("%")
    def efficiency(self) -> float:
        return 100 * self.largest("efficiency")
