"""The comparisons behind `make bench`. Each side runs several times in a row, and keeps its best."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

PROGRAMS = Path(sys.argv[1]).resolve()
RUNS = int(os.environ.get("RUNS", "3"))
SCRATCH = tempfile.TemporaryDirectory()

BASELINES = {
    "Jacobi": "-pc_type jacobi",
    "BoomerAMG": "-pc_type hypre -pc_hypre_boomeramg_coarsen_type HMIS"
    " -pc_hypre_boomeramg_interp_type ext+i -pc_hypre_boomeramg_agg_nl 1",
    "geometric multigrid": "-pc_type mg -pc_mg_levels 6 -pc_mg_galerkin -mg_levels_pc_type jacobi",
}
CEED_BACK_ENDS = ["/cpu/self/xsmm/blocked", "/cpu/self/xsmm/serial", "/cpu/self/avx/blocked"]


def run(program: Path, flags: str, launcher: str = "") -> str:
    command = [*shlex.split(launcher), str(program), *shlex.split(flags)]
    return subprocess.run(command, cwd=SCRATCH.name, check=True, capture_output=True, text=True).stdout


def peer(variable: str) -> Path | None:
    return Path(os.environ[variable]).resolve() if os.environ.get(variable) else None


def solve(flags: str, ranks: int = 1) -> Any:
    with tempfile.NamedTemporaryFile(dir=SCRATCH.name) as result:
        run(PROGRAMS / "shakedown", f"solve --json {shlex.quote(result.name)} {flags}", f"mpirun -n {ranks}" if ranks > 1 else "")
        return json.loads(Path(result.name).read_text())


def seconds(flags: str, ranks: int = 1, parts: tuple[str, ...] = ("setup", "solve")) -> float:
    spent = solve(flags, ranks)["seconds"]
    return float(sum(spent[part] for part in parts))


def best(*sides: Callable[[], float]) -> list[float]:
    """The least time of each side."""
    return [min(side() for _ in range(RUNS)) for side in sides]


def show(work: str, ours: str, theirs: str = "", ratio: str = "") -> None:
    print(f"{work:<48} {ours:>16} {theirs:>32} {ratio:>7}", flush=True)


def solution() -> None:
    def baseline(options: str) -> float:
        result = json.loads(run(PROGRAMS / "plain_petsc", f"-cells 128 {options}", "mpirun -n 2"))
        return float(result["setup"] + result["solve"])

    ours = [partial(seconds, f"--problem minife --cells 128 --kershaw {eps}", 2) for eps in (1, 0.9)]
    cube, deformed, *others = best(*ours, *(partial(baseline, options) for options in BASELINES.values()))
    theirs, name = min(zip(others, BASELINES))
    for work, spent in [("minife, 128^3 cells, 2 ranks", cube), ("the same with --kershaw 0.9", deformed)]:
        show(work, f"{spent:.3f} s", f"{theirs:.2f} s, {name}", f"{theirs / spent:.1f}x")


def operator() -> None:
    """Each side gives the seconds that an application takes for a million unknowns."""

    def ours(order: int) -> float:
        case = f"--unknowns 1M --kershaw 0.3 --order {order} --quadrature {order + 2}"
        result = solve(f"{case} --problem unit-load --pc none --iterations 20")
        return float(1e6 * result["seconds"]["operator"] / result["operator_applications"] / result["unknowns"])

    def ceed(program: Path, order: int, back_end: str) -> float:
        log = run(program, f"-problem bp3 -degree {order} -local 1000000 -ceed {back_end} -ksp_max_it_clip 8,8 -log_view")
        count, spent = re.findall(r"^MatMult +(\d+) +\S+ +(\S+)", log, re.MULTILINE)[-1]
        return 1e6 * float(spent) / int(count) / int(re.findall(r"Global nodes +: (\d+)", log)[0])

    program = peer("BPSRAW")
    for order in range(1, 9):
        sides = {back_end: partial(ceed, program, order, back_end) for back_end in CEED_BACK_ENDS} if program else {}
        trials = {back_end: side() for back_end, side in sides.items()}
        # A back end that starts further behind than a noisy host explains is not run again.
        names = [back_end for back_end, trial in trials.items() if trial < 1.5 * min(trials.values())]
        spent, *others = best(partial(ours, order), *(sides[name] for name in names))
        others = [min(other, trials[name]) for other, name in zip(others, names)]
        theirs = [f"{1 / other:.1f} M/s, {name.removeprefix('/cpu/self/')}" for other, name in sorted(zip(others, names))]
        show(f"BP3 operator, order {order}", f"{1 / spent:.1f} M/s", *([theirs[0], f"{min(others) / spent:.1f}x"] if others else []))


def assembled() -> None:
    def minife(program: Path) -> float:
        run(program, "-nx 99")
        report = max(Path(SCRATCH.name).glob("miniFE*.yaml"), key=os.path.getmtime).read_text()
        return float(re.findall(r"Time per iteration: (\S+)", report)[0])

    flags = "--problem minife --cells 99 --kershaw 0.3 --operator assembled --pc none --iterations 200"
    program = peer("MINIFE")
    spent, *others = best(lambda: seconds(flags, parts=("solve",)) / 200, *([partial(minife, program)] if program else []))
    theirs = [f"{1e3 * others[0]:.2f} ms, miniFE", f"{others[0] / spent:.1f}x"] if others else []
    show("assembled CG iteration, 1M rows", f"{1e3 * spent:.2f} ms", *theirs)


def tetrahedra() -> None:
    """DOLFINx's time leaves out reading and partitioning the mesh. Ours includes them."""
    root, python = Path(__file__).resolve().parent.parent, Path(os.environ.get("DOLFINX_PYTHON", "/usr/bin/python3"))
    if not shutil.which("gmsh"):
        return show("tetrahedra", "needs gmsh")
    has_peer = python.exists() and subprocess.run([python, "-c", "import dolfinx, meshio"], capture_output=True).returncode == 0

    def meshed(size: float, refinements: int) -> str:
        name = f"bracket-{size}-{refinements}.msh"
        if not Path(SCRATCH.name, name).exists():
            geometry = (root / "inputs/bracket.geo").read_text()
            Path(SCRATCH.name, "bracket.geo").write_text(f"{geometry}Mesh.MeshSizeMax = {size};\n")
            source = "-3 bracket.geo" if refinements == 0 else f"{meshed(size, refinements - 1)} -refine"
            run(Path("gmsh"), f"{source} -o {name}")
        return name

    def dolfinx(flags: str) -> float:
        return float(json.loads(run(python, f"{root}/bench/plain_dolfinx.py {flags}", "mpirun -n 2"))["seconds"])

    cases = [(0.22, 4, 1, "unit-load"), (0.22, 3, 2, "unit-load"), (0.22, 3, 1, "elasticity")]
    for size, refinements, order, problem in [*cases, (0.016, 0, 1, "unit-load"), (0.032, 0, 2, "unit-load")]:
        ours = partial(seconds, f"--mesh {meshed(size, 0)} --refine {refinements} --order {order} --problem {problem}", 2)
        names = ["hypre", "gamg"] if has_peer else []
        spent, *others = best(ours, *(partial(dolfinx, f"{meshed(size, refinements)} {problem} {order} {name}") for name in names))
        theirs = [[f"{other:.2f} s, DOLFINx with {name}", f"{other / spent:.1f}x"] for other, name in sorted(zip(others, names))]
        show(f"bracket at {size}, refine {refinements}, order {order}, {problem}", f"{spent:.3f} s", *(theirs[0] if theirs else []))


def memory() -> None:
    for flags in ["--problem minife", "", "--kershaw 0.9", "--kershaw 0.9 --order 4"]:
        result = solve(f"--unknowns 10.5M {flags}", 2)
        show(f"peak memory, 10M unknowns {flags}", f"{result['peak_bytes'] / result['unknowns']:.0f} B/unknown")


def scaling() -> None:
    def twins(case: str) -> float:
        """Two whole solves at once that share nothing but the host: as much as its second core can give."""
        with ThreadPoolExecutor() as pool:
            return max(pool.map(partial(seconds, parts=("solve",)), [case, case])) / 2

    for case in ["--cells 128", "--cells 128 --kershaw 0.9", "--cells 32 --order 4"]:
        timed = partial(seconds, parts=("solve",))
        one, *twos = best(partial(timed, case), partial(timed, case, 2), partial(timed, f"{case} --threads 2"), partial(twins, case))
        for name, two in zip(["ranks", "threads", "separate solves"], twos):
            show(f"2 {name}, {case}", f"{two:.3f} s", f"{one:.3f} s on one core", f"{50 * one / two:.0f}%")


def size() -> None:
    for flags in ["", "--kershaw 0.9"]:
        small, large = best(*(partial(seconds, f"--problem minife --unknowns {unknowns} {flags}", 2) for unknowns in ("2M", "20M")))
        show(f"20M unknowns {flags}", f"{large:.3f} s", f"{small:.3f} s for 2M", f"{large / small:.1f}x")


def sweep() -> None:
    def timed(work: Callable[[], object]) -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    def loop() -> None:
        crowded = "--oversubscribe --bind-to none --mca mpi_yield_when_idle 1"
        for ranks in range(1, 17):
            run(PROGRAMS / "plain_petsc", "-cells 64 -pc_type jacobi", f"mpirun -n {ranks} {crowded}")

    ours = [partial(run, PROGRAMS / "shakedown", f"sweep --ranks 1..16 --problem minife --cells 64 {flag}") for flag in ("", "--one-launch")]
    works: list[Callable[[], object]] = [loop, *ours]
    theirs, apart, together = best(*(partial(timed, work) for work in works))
    for work, spent in [("sweep of 1 to 16 ranks, 64^3 cells", apart), ("the same with --one-launch", together)]:
        show(work, f"{spent:.1f} s", f"{theirs:.1f} s, shell loop", f"{theirs / spent:.1f}x")


COMPARISONS = {work.__name__: work for work in [solution, operator, assembled, tetrahedra, memory, scaling, size, sweep]}
for chosen in os.environ.get("ONLY", "").split() or COMPARISONS:
    COMPARISONS[chosen]()
