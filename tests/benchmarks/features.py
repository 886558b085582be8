"""Every feature through the Python API and the command line, at three sizes, with peak memory."""

import subprocess
import sys
import tempfile
from pathlib import Path

import rpmodels as rp
from tests.benchmarks.families import FAMILIES
from tests.benchmarks.timing import heading, row, timed

LIMIT = 60
SIZES = dict.fromkeys(FAMILIES, (100, 1024, 10_000)) | {
    "dense": (20, 50, 500),
    "random graph": (100, 300, 3000),
}


# A child's peak memory starts at its parent's, so a small process launches the command and measures it.
LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command(*arguments):
    """Wall seconds and peak megabytes of a fresh process, and its status."""
    launch = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    *printed, usage = subprocess.run(
        launch, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()
    seconds, peak = map(float, usage.split())
    statuses = [text.split()[1] for text in printed if text.startswith("  status")]
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), statuses[0] if statuses else ""


def poisoning(folder):
    """Each feature's name, its call and its command. Both start from CSV."""
    true, poisoned = folder / "true", folder / "poisoned"
    limit = {"time_limit": LIMIT}

    def attack(p):
        mdp = rp.read_mdp(true)
        return rp.attack(mdp, rp.read_target(true, mdp), p, margin="q", **limit)

    rp.write_result(attack(2), poisoned)
    yield "solve", lambda: rp.solve(rp.read_mdp(true)), ["solve", true]
    for p in ("1", "1.5", "2", "inf"):
        flags = ["--p", p, "--epsilon", 0.1, "--margin", "q", "--time-limit", LIMIT]
        yield f"attack {p}", lambda p=p: attack(p), ["attack", true, *flags]
    for p in ("1", "2"):
        flags = ["--p", p, "--time-limit", LIMIT]
        yield (
            f"defend {p}",
            lambda p=p: rp.defend(rp.read_mdp(poisoned), p, **limit),
            ["defend", poisoned, *flags],
        )


def cell(call, arguments):
    seconds, _ = timed(call, repeats=2, budget=0.5)
    wall, peak, status = command("-m", "rpmodels", *arguments)
    return f"{seconds:.2g} / {wall:.2g}{'*' * (status not in ('', 'optimal', 'no_guarantee'))}", peak


def by_family(scratch, quick):
    names = ("solve", "attack 1", "attack 1.5", "attack 2", "attack inf", "defend 1", "defend 2")
    heading("Seconds from CSV, API / command line (* not closed)", "Family", "States", *names, "Peak MB")
    for family, sizes in SIZES.items():
        for states in sizes[:1] if quick else sizes:
            folder = scratch / f"{family}{states}"
            mdp, target = FAMILIES[family](states)
            rp.write_mdp(mdp, folder / "true", target)
            cells, peaks = zip(*(cell(call, flags) for _, call, flags in poisoning(folder)), strict=True)
            row(family, f"{len(mdp.states):,}", *cells, f"{max(peaks):.0f}")


def score_margin(scratch, quick):
    heading("Score margin, from CSV to a guarantee", "Family", "States", "Seconds", "Peak MB", "Status")
    for family in ("noisy grid", "slippery grid", "random graph"):
        mdp, target = FAMILIES[family](100 if quick else 10_000)
        rp.write_mdp(mdp, scratch / family, target)
        wall, peak, status = command("-m", "rpmodels", "run", scratch / family, "--time-limit", 2 * LIMIT)
        row(family, f"{len(mdp.states):,}", wall, f"{peak:.0f}", status)


def start_up():
    heading("Start-up", "Command", "Seconds", "Importing its libraries, s", "Ratio")
    chain = Path(__file__).parents[2] / "data" / "chain"
    libraries = "click, numpy, pandas, scipy.linalg, scipy.sparse.linalg, scipy.sparse.csgraph, highspy"
    for name, arguments, imports in (
        ("--help", ["--help"], "click"),
        ("run data/chain", ["run", chain], libraries),
    ):
        ours = min(command("-m", "rpmodels", *arguments)[0] for _ in range(7))
        bare = min(command("-c", f"import {imports}")[0] for _ in range(7))
        row(f"`rpmodels {name}`", ours, bare, f"{ours / bare:.2f}×")


def other_features(scratch, quick):
    """The features whose size is not a number of states, each at a small, a usual and a large size."""
    heading("Other features, seconds from CSV", "Feature", "Size", "API / command line", "Peak MB")
    for side in (5,) if quick else (5, 30, 100):
        folder = scratch / f"maze{side}"
        rp.write_result(rp.examples.maze(side), folder)

        def attack(folder=folder):
            threat = rp.online.read_threat(folder)
            return rp.online.attack(threat, rp.online.read_policy(folder / "policy.csv", threat))

        for name, call, flags in [
            ("online attack", attack, ["--policy", folder / "policy.csv"]),
            ("online defend", lambda f=folder: rp.online.defend(rp.online.read_threat(f)), []),
        ]:
            seconds, peak = cell(call, [*name.split(), folder, *flags])
            row(name, f"{side} × {side} maze", seconds, f"{peak:.0f}")
    for states in (9,) if quick else (9, 100, 1024):
        folder = scratch / f"exact{states}"
        rp.write_result(rp.attack(*FAMILIES["noisy grid"](states), margin="q"), folder)

        def certify(folder=folder):
            mdp = rp.read_mdp(folder)
            return rp.certify(mdp, rp.read_target(folder, mdp), 3, time_limit=10)

        def defend(p, folder=folder, **threat):
            return lambda: rp.defend(rp.read_mdp(folder), p, time_limit=10, **threat)

        for flags, call in [
            ("certify --p 3", certify),
            ("defend --p 3", defend(3)),
            ("defend --p convex", defend("convex")),
            ("defend --p 2 --budget 5", defend(2, budget=5)),
        ]:
            policy = ["--policy", folder / "target.csv"] * flags.startswith("certify")
            seconds, peak = cell(call, [*flags.split(), folder, *policy, "--time-limit", 10])
            row(flags, f"{states:,}-state grid", seconds, f"{peak:.0f}")


def main(quick=False):
    start_up()
    with tempfile.TemporaryDirectory() as scratch:
        other_features(Path(scratch), quick)
        by_family(Path(scratch), quick)
        score_margin(Path(scratch), quick)
