import json
from functools import cache
from pathlib import Path

import pytest
from click.testing import CliRunner
from pytest import approx

import rpmodels as rp
import rpsolvers
from rpmodels.cli.main import main
from tests.solvers.cases import on
from tests.solvers.readers import optimum

DATA = Path(__file__).parents[2] / "data"
CHAIN = DATA / "chain"


@cache
def maze():
    return rp.examples.maze(size=3, horizon=5, attack="observations", slip=0.1, seed=1)


@cache
def expected(problem):
    """The optimum of the problem's first file, from the routes that use no Pyomo model."""
    mdp = rp.read_mdp(CHAIN)
    target, (kind, _, p) = rp.read_target(CHAIN, mdp), problem.partition(":")
    if kind == "solve":
        return rp.solve(mdp).score
    if kind == "online-defend":
        return rp.online.defend(
            rp.online.build_threat(maze().mdp, allowed_observations=maze().extra["allowed_observations"])
        ).guarantee
    attack = rp.attack(mdp, target, p, 0.1)
    if kind == "attack":
        return attack.cost ** (2 if p == "2" else 1)
    return rp.score(attack.poisoned, target) - rp.defend(attack.poisoned, p).guarantee


@on("MILP")
@pytest.mark.parametrize("format", ["lp", "mps"])
@pytest.mark.parametrize(
    "problem", ["solve", "attack:1", "attack:2", "attack:inf", "defend:1", "defend:2", "online-defend"]
)
def test_every_solver_finds_the_products_optimum_in_the_file(solver, format, problem, tmp_path):
    with rpsolvers.recording() as solves:
        result = rp.export(
            maze() if "online" in problem else CHAIN, problem, tmp_path, format=format, poison=True
        )
    assert problem.startswith("defend") or not solves
    unit = result.models["unit"].fillna(1)[0]
    assert unit * optimum(solver, result.files[0]) == approx(expected(problem), abs=1e-5)


@pytest.fixture(scope="module", params=["lp", "mps"])
def cutting_planes(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    return rp.export(DATA / "navigation", "defend:convex", folder, format=request.param, poison=True, keep=2)


@on("MILP")
def test_a_cutting_plane_run_leaves_its_master_and_its_milps(solver, cutting_planes):
    models = cutting_planes.models
    assert models["file"].str.contains("master").any() and (models["class"] == "MILP").any()
    for file, model in zip(cutting_planes.files, models.to_dict("records"), strict=True):
        if model["status"] == "optimal":
            assert optimum(solver, file) == approx(model["objective"], abs=1e-5)
        elif model["class"] == "MILP" and model["status"] == "infeasible":
            sign = 1 if model["sense"] == "min" else -1
            assert sign * optimum(solver, file) >= sign * model["cutoff"] - 1e-5


def test_the_command_keeps_labels_readable_and_replaces_its_own_files(tmp_path):
    rows = ["São Paulo,a b,a b,1,1", "São Paulo,a_b,a_b,1,0", "a b,stay,São Paulo,1,2", "a_b,stay,a_b,1,0"]
    instance, out = tmp_path / "cities.csv", tmp_path / "out"
    instance.write_text("\n".join(["state,action,next_state,probability,reward", *rows]), encoding="utf-8")
    usual = ["export", str(instance), "--discount", "0.9", "--problem", "solve", "--out", str(out), "--json"]
    assert json.loads(CliRunner().invoke(main, usual).stdout)["files"] == ["planning.lp"]
    assert {"occupancy(Sao_Paulo,a_b)", "occupancy(Sao_Paulo,a_b)_2"} <= set(
        (out / "planning.lp").read_text().split()
    )
    assert CliRunner().invoke(main, [*usual, "--format", "mps"]).exit_code == 0
    assert sorted(file.name for file in out.glob("[!.]*")) == ["models.csv", "planning.mps"]


@pytest.mark.parametrize(
    ("problem", "message"), [("attack:3", "p = 1, 2 and inf"), ("certify:2", "without solving any model")]
)
def test_a_problem_without_a_model_writes_nothing(tmp_path, problem, message):
    with pytest.raises(rp.InputError, match=message):
        rp.export(CHAIN, problem, tmp_path / "out")
    assert not (tmp_path / "out").exists()
