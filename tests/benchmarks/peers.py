"""What an expert would write by hand: sparse models, with `teleport` kept out of the matrix."""

import clarabel
import cvxpy as cp
import highspy
import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

INF = np.inf


class Sparse:
    """B and the source vector of an MDP whose states all have the same number of actions."""

    def __init__(self, mdp):
        self.size, self.rewards = len(mdp.states), mdp.rewards
        self.moves = mdp.discount * (1 - mdp.teleport) * mdp.transitions
        self.matrix = (sparse.eye_array(self.size, format="csr")[mdp.pairs.state] - self.moves).tocsr()
        self.source = (1 - mdp.discount) * mdp.initial + mdp.discount * mdp.teleport / self.size

    def best(self, rewards):
        """Policy iteration: the best pairs, their factorisation and their values."""
        first = np.arange(self.size) * (len(rewards) // self.size)
        values = np.zeros(self.size)
        while True:
            chosen = first + (rewards + self.moves @ values).reshape(self.size, -1).argmax(axis=1)
            factors = splu(self.matrix[chosen].tocsc())
            values, previous = factors.solve(rewards[chosen]), values
            if np.abs(values - previous).max() < 1e-9:
                return chosen, factors, values

    def tight(self):
        """T, its factorisation, Θ by a fixed tolerance, and the disadvantages."""
        target, factors, values = self.best(self.rewards)
        behind = self.matrix @ values - self.rewards
        gaps = behind.copy()
        gaps[target] = INF
        return target, factors, np.flatnonzero(gaps <= gaps.min() + 1e-6), behind


def l2_attack(mdp, target, epsilon, seconds):
    given = Sparse(mdp)
    values, change = cp.Variable(given.size), cp.Variable(len(target))
    constraints = [
        given.matrix[target] @ values == given.rewards[target] + change[target],
        given.matrix[~target] @ values >= given.rewards[~target] + change[~target] + epsilon,
    ]
    return (
        cp.Problem(cp.Minimize(cp.sum_squares(change)), constraints).solve("CLARABEL", time_limit=seconds)
        ** 0.5
    )


def l2_defense(mdp):
    given = Sparse(mdp)
    target, factors, tight, behind = given.tight()
    visits, potential = cp.Variable(len(behind), nonneg=True), cp.Variable(given.size)
    constraints = [
        given.matrix.T @ visits == given.source * given.size,
        visits[target] == given.matrix[target] @ potential,
        visits[tight] >= given.matrix[tight] @ potential,
    ]
    drop = cp.Problem(cp.Minimize(behind @ visits), constraints).solve("CLARABEL") / given.size
    return given.source @ factors.solve(given.rewards[target]) - drop


def attack_lp(mdp, target, p, epsilon):
    """The attack's smallest LP, as (cost, matrix, row bounds, column bounds). For ℓ1 that is the dual."""
    given = Sparse(mdp)
    demand, zeros = given.rewards + epsilon * ~target, np.zeros(given.size)
    if p == 1:
        return -demand, given.matrix.T, zeros, zeros, -1.0 * target, np.ones(len(target))
    rows = sparse.vstack([given.matrix, -given.matrix[target]])
    free, demand = np.full(given.size + 1, INF), np.append(demand, -demand[target])
    return (
        np.append(zeros, 1),
        sparse.hstack([rows, np.ones((len(demand), 1))]),
        demand,
        demand + INF,
        -free,
        free,
    )


def load_highs(cost, matrix, row_lower, row_upper, lower, upper):
    highs = highspy.Highs()
    highs.setOptionValue("output_flag", False)
    matrix = sparse.csc_array(matrix)
    layout = (matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data)
    sizes = (len(cost), len(row_lower), matrix.nnz, 1, 1, 0.0)
    highs.passModel(*sizes, cost, lower, upper, row_lower, row_upper, *layout, np.zeros(len(cost), np.int32))
    return highs


def bare_highs(lp, method, seconds):
    """The optimum's size, or None if time ran out."""
    highs = load_highs(*lp)
    highs.setOptionValue("solver", method)
    highs.setOptionValue("time_limit", seconds)
    highs.run()
    solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return abs(highs.getInfo().objective_function_value) if solved else None


def bare_clarabel(lp):
    cost, matrix, row_lower, row_upper, lower, upper = lp
    matrix = sparse.vstack([matrix, sparse.eye_array(len(cost))]).tocsr()
    low, high = np.append(row_lower, lower), np.append(row_upper, upper)
    equal = low == high
    below, above = ~equal & (high < INF), ~equal & (low > -INF)
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    solver = clarabel.DefaultSolver(
        sparse.csc_matrix((len(cost), len(cost))),
        cost,
        sparse.csc_matrix(sparse.vstack([matrix[equal], matrix[below], -matrix[above]])),
        np.concatenate([high[equal], high[below], -low[above]]),
        [clarabel.ZeroConeT(int(equal.sum())), clarabel.NonnegativeConeT(int(below.sum() + above.sum()))],
        settings,
    )
    return abs(solver.solve().obj_val)


def l1_defense(mdp):
    """Single rays and row sums first, then one warm LP per undecided state, each revealing what it can."""
    given = Sparse(mdp)
    target, factors, tight, _ = given.tight()
    rays = -factors.solve(given.matrix[tight].toarray().T, "T")
    inside = (rays <= -(1 - 1e-6) * np.maximum(np.abs(rays).max(axis=0), 1)).any(axis=1)
    columns, zeros = np.append(target, tight), np.zeros(given.size)
    lower = -1.0 * (np.arange(len(columns)) < given.size)
    highs = load_highs(0 * lower, given.matrix[columns].T, zeros, zeros, lower, np.ones(len(columns)))
    for state in np.flatnonzero(np.minimum(rays, 0).sum(axis=1) <= -1 + 1e-6):
        if not inside[state]:
            highs.changeColCost(int(state), 1.0)
            highs.run()
            inside |= np.array(highs.getSolution().col_value[: given.size]) <= -1 + 1e-6
            highs.changeColCost(int(state), 0.0)
    rewards = given.rewards.copy()
    rewards[target[inside]] = -1e6
    return given.source @ given.best(rewards)[2]
