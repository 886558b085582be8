"""A 3-SAT formula as a poisoned instance, whose target is safe under ℓ∞ exactly if it is unsatisfiable.

This is the reduction of Banihashem, Singla and Radanovic (Appendix H), with the signs of its rows (24) and
(25) corrected. A hub has one tight action for each of y = (unit, x1, not x1, x2, ...). Each other state is a
linear form in y, which the attacker needs to keep at or below 0, and its share of the initial distribution
is what missing that costs.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse

from rpmodels.errors import InputError
from rpmodels.examples.example import Example, require_room
from rpmodels.mdp.arrays import Floats
from rpmodels.mdp.model import MDP
from rpmodels.mdp.pairs import Pairs
from rpmodels.mdp.policy import Policy

DISCOUNT = 0.5
MARGIN = 1 / 3
"""Its many digits show that the rewards were not rounded."""


class Formula(NamedTuple):
    variables: int
    clauses: list[list[int]]
    """Literal v is variable v, and −v its negation."""


def sat(path: str | Path) -> Example:
    """The instance of a formula in DIMACS CNF. Its rewards are already poisoned."""
    formula = read_dimacs(Path(path))
    count = 4 * formula.variables + len(formula.clauses) + 1
    require_room(count + 2, count * (2 * formula.variables + 3))
    names, forms, weights = _forms(formula)

    usual = np.full(count, 1 / (2 * count))
    from_hub = usual * (1 + np.vstack([np.zeros(count), forms.T]) / 3)
    hub = np.column_stack([np.zeros(len(from_hub)), from_hub, 1 - from_hub.sum(axis=1)])
    transitions = sparse.vstack([sparse.csr_array(hub), sparse.eye_array(count, count + 2, k=1)])
    # The hub's occupancy, which always counts against the policy, comes to a weight of 1/2.
    initial = np.concatenate([[1.0], weights - DISCOUNT * usual, [0.0]])

    literals = [f"{sign}x{v}" for v in range(1, formula.variables + 1) for sign in ("", "not ")]
    actions = ("follow", "unit", *literals)
    start = np.append(0, len(actions) + np.arange(count + 1))
    pairs = Pairs(
        ("hub", *names), actions, start, np.append(np.arange(len(actions)), np.zeros(count, np.intp))
    )
    rewards = np.where(pairs.action > 0, -MARGIN, 0.0)
    mdp = MDP.from_pairs(
        pairs, transitions, rewards, DISCOUNT, initial / initial.sum(), terminals=("end",), margin="q"
    )
    remark = (
        "These rewards are already poisoned. `certify --p inf` finds the policy in target.csv safe exactly if the "
        "formula is unsatisfiable. Otherwise the witness lowers the state `x1 true` if x1 is true, and so on."
    )
    return Example("sat", mdp, Policy.choosing(pairs, start[:-1]), remarks=(remark,))


def _forms(formula: Formula) -> tuple[list[str], Floats, Floats]:
    """The name, the coefficients and the weight of each linear form.

    The attacker can afford to miss `any` and one of `true` and `false` for each variable, and no more.
    """
    count, clauses = formula
    play = 0.9 / max(9, *map(len, clauses), 0)  # small enough that false literals cannot add up to a true one
    unit, *columns = np.eye(2 * count + 1)
    rows = [("any", np.ones(len(unit)), 6.0 * count**2 + len(clauses))]
    for variable, (yes, no) in enumerate(zip(columns[::2], columns[1::2], strict=True), 1):
        rows += [
            (f"x{variable} at most", yes + no - (1 + play) * unit, 3.0 * count),
            (f"x{variable} at least", (1 - play) * unit - yes - no, 3.0 * count),
            (f"x{variable} true", (1 - play) * unit - yes + no, 1.0),
            (f"x{variable} false", (1 - play) * unit + yes - no, 1.0),
        ]
    for number, clause in enumerate(clauses, 1):
        held = sum(columns[2 * abs(literal) - 1 - (literal > 0)] for literal in set(clause))
        rows.append((f"clause {number}", 0.95 * unit - held, 1.0))
    names, forms, weights = zip(*rows, strict=True)
    return list(names), np.array(forms), np.array(weights)


def read_dimacs(path: Path) -> Formula:
    """Read a `p cnf VARIABLES CLAUSES` line and the clauses after it, up to SATLIB's `%` line."""
    try:
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    header: list[int] = []
    clauses: list[list[int]] = [[]]
    for number, line in enumerate(lines, 1):
        words, place = line.split(), f"{path}, line {number}"
        if not words or words[0].startswith("c"):
            continue
        if words[0].startswith("%"):
            break
        if not header:
            header = _integers(words[2:], place) if words[:2] == ["p", "cnf"] else []
            if len(header) != 2 or header[0] < 1:
                raise InputError(f"{place}: expected `p cnf VARIABLES CLAUSES`, with at least one variable.")
            continue
        for literal in _integers(words, place):
            if abs(literal) > header[0]:
                raise InputError(
                    f"{place}: there is no variable {abs(literal)}; the header states {header[0]}."
                )
            if literal:
                clauses[-1].append(literal)
            else:
                clauses.append([])
    if not header:
        raise InputError(f"{path} has no `p cnf VARIABLES CLAUSES` line, so it is not a DIMACS CNF file.")
    clauses = clauses if clauses[-1] else clauses[:-1]
    if len(clauses) != header[1]:
        raise InputError(f"{path} has {len(clauses)} clauses, but its header states {header[1]}.")
    return Formula(header[0], clauses)


def _integers(words: list[str], place: str) -> list[int]:
    try:
        return [int(word) for word in words]
    except ValueError:
        raise InputError(f"{place}: expected whole numbers, not {' '.join(words)[:40]!r}.") from None
