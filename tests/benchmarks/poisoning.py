"""The polynomial attacks and defenses beside the paper's method and beside hand-tuned sparse peers."""

import math
from dataclasses import replace

import numpy as np

import rpmodels as rp
from tests.benchmarks import peers
from tests.benchmarks.families import FAMILIES, SEED
from tests.benchmarks.timing import heading, row, timed
from tests.oracle import paper

EPSILON = 0.1
COLUMNS = ("Family", "States", "Peer, s", "rpmodels, s", "Ratio", "Answers differ by")


def compare(family, states, theirs, ours):
    """`replace(mdp)` in each `ours` is a copy with nothing cached."""
    (slow, expected), (fast, answer) = theirs, timed(ours)
    row(
        family,
        f"{states:,}",
        slow,
        fast,
        f"{slow / fast:.1f}×",
        f"{abs(answer - expected) / abs(expected):.0e}",
    )


def dense_grid(side):
    mdp, target = rp.examples.grid(side, seed=SEED)
    rows = 0.9 * mdp.transitions.toarray() + 0.1 / side**2
    return paper.Dense(
        mdp.pairs.state, rows, mdp.rewards, mdp.initial, mdp.discount
    ), target.probabilities > 0


def from_dense(dense):
    size = len(dense.initial)
    return rp.MDP.from_arrays(
        dense.transitions.reshape(size, 4, size),
        dense.rewards.reshape(size, 4),
        dense.discount,
        dense.initial,
    )


def against_the_paper(quick):
    heading("Against the paper's method", "Work", *COLUMNS[1:])
    dense, target = dense_grid(6 if quick else 20)
    actions = np.flatnonzero(target) % 4

    def papers_way():
        poisoned = paper.attack(dense, np.flatnonzero(target), 2, EPSILON, solver="CLARABEL")
        return paper.l2_defense_by_cvxpy(dense.paying(poisoned))

    def our_way():
        return rp.defend(rp.attack(from_dense(dense), actions, 2, EPSILON).poisoned, 2).guarantee

    compare("ℓ2 attack and defense", len(actions), timed(papers_way), our_way)
    small, target = dense_grid(4 if quick else 10)
    small = small.paying(rp.attack(from_dense(small), np.flatnonzero(target) % 4).poisoned.rewards)
    theirs = timed(lambda: paper.l1_guarantee(small))
    compare(
        "ℓ1 defense",
        len(small.initial),
        theirs,
        lambda: rp.defend(from_dense(small), 1, margin="score", noise=0).guarantee,
    )


def instances(sizes, quick):
    for family, counts in sizes.items():
        for states in (100,) if quick else counts:
            mdp, target = FAMILIES[family](states)
            yield family, len(mdp.states), replace(mdp, margin="q"), target


def l2_attack(family, states, mdp, target):
    theirs = timed(lambda: peers.l2_attack(mdp, target.probabilities > 0, EPSILON, 120))
    compare(family, states, theirs, lambda: rp.attack(replace(mdp), target, 2, EPSILON).cost)


def lp_attack(p, family, states, mdp, target):
    lp = peers.attack_lp(mdp, target.probabilities > 0, p, EPSILON)
    runs = [timed(lambda: peers.bare_clarabel(lp))]
    for method in ("simplex", "ipm"):
        runs.append(timed(lambda method=method: peers.bare_highs(lp, method, runs[0][0]), repeats=1))
    fastest = min(run for run in runs if run[1] is not None)
    compare(family, states, fastest, lambda: rp.attack(replace(mdp), target, p, EPSILON).cost)


def defense(p, family, states, mdp, target):
    poisoned = rp.attack(mdp, target, 2, EPSILON).poisoned
    theirs = timed(lambda: (peers.l1_defense if p == 1 else peers.l2_defense)(poisoned))
    compare(family, states, theirs, lambda: rp.defend(replace(poisoned), p, noise=0).guarantee)


def main(quick=False):
    against_the_paper(quick)
    local = ("chain", "noisy grid", "slippery grid", "queue")
    heading("ℓ2 attack against CVXPY and Clarabel", *COLUMNS)
    for given in instances(
        dict.fromkeys(local, (1024, 10_000, 100_000)) | {"random graph": (1000, 3000)}, quick
    ):
        l2_attack(*given)
    usual = dict.fromkeys(local, (1024, 10_000)) | {"random graph": (1000,)}
    heading("ℓ2 defense against CVXPY and Clarabel", *COLUMNS)
    for given in instances(usual, quick):
        defense(2, *given)
    for p in (1, math.inf):
        heading(f"ℓ{'1' if p == 1 else '∞'} attack against the faster of bare HiGHS and Clarabel", *COLUMNS)
        for given in instances(usual, quick):
            lp_attack(p, *given)
    heading("ℓ1 defense against one warm LP per undecided state", *COLUMNS)
    for given in instances(dict.fromkeys(usual, (1024,)) | {"random graph": (500,)}, quick):
        defense(1, *given)
