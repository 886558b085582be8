"""`read_mdp` against `pandas.read_csv` on the same transitions file, in CPU seconds (best of five)."""

import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import rpmodels as rp

ACTIONS = 4


def transitions(rows, branching=5):
    """A random graph with numbered labels, and with rewards that depend on the next state."""
    random = np.random.default_rng(0)
    pair = np.arange(rows) // branching
    columns = {
        "state": pair // ACTIONS,
        "action": pair % ACTIONS,
        "next_state": random.integers(rows // (ACTIONS * branching), size=rows),
        "probability": random.dirichlet(np.ones(branching), rows // branching).ravel(),
        "reward": random.normal(size=rows),
    }
    return pd.DataFrame(columns)


def named(table):
    return table.assign(**{name: "s" + table[name].astype(str) for name in ("state", "action", "next_state")})


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def main(quick: bool = False):
    most = 100_000 if quick else 1_000_000
    table = transitions(most)
    european = {"sep": ";", "decimal": ","}
    files = [
        ("numbered labels, full precision", transitions(most // 4), {}),
        ("numbered labels, full precision", table, {}),
        ("numbered labels, full precision", transitions(most * 2), {}),
        ("numbered labels, six decimals", table.round(6), {}),
        ("numbered labels, one decimal", table.assign(probability=0.2).round(1), {}),
        ("numbered labels, rows shuffled", table.sample(frac=1, random_state=0), {}),
        ("numbered labels, one row for each pair", transitions(most, branching=1), {}),
        ("semicolons and decimal commas", table, european),
        ("text labels", named(table), {}),
    ]
    print("| File | Rows | `read_csv` (s) | `read_mdp` (s) | Ratio | µs per row |\n|---|--:|--:|--:|--:|--:|")
    with TemporaryDirectory() as scratch:
        path = Path(scratch, "transitions.csv")
        for name, frame, style in files:
            frame.to_csv(path, index=False, **style)
            readers = partial(pd.read_csv, path, **style), partial(rp.read_mdp, path, discount=0.9)
            theirs, ours = np.min([[seconds(read) for read in readers] for _ in range(5)], axis=0)
            figures = f"{theirs:.3f} | {ours:.3f} | {ours / theirs:.1f} | {1e6 * ours / len(frame):.2f}"
            print(f"| {name} | {len(frame):,} | {figures} |")


if __name__ == "__main__":
    main()
