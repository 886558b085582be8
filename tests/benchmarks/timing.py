"""Clocks and Markdown tables for the benchmarks."""

import time


def timed(work, repeats=3, budget=3.0):
    """The least wall time of up to `repeats` calls, and the last result. It stops once `budget` is spent."""
    times = []
    while len(times) < repeats and sum(times) < budget:
        began = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - began)
    return min(times), result


def heading(title, *columns):
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)


def row(*cells):
    print(
        f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in cells)} |",
        flush=True,
    )
