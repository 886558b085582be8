"""The small cases, whose values come from exhaustive enumeration, and the commands."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

CASES = Path(__file__).parent / "cases"
MAZE = Path(__file__).parents[2] / "data" / "maze"
EXPECTED = {row["case"]: row for row in csv.DictReader((CASES / "expected.csv").read_text().splitlines())}


def having(column):
    return [name for name, row in EXPECTED.items() if row[column]]


def answer(result):
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("solver", ["auto", "highs"])
@pytest.mark.parametrize("name", having("victim_value"))
def test_attack(run, name, solver):
    folder = CASES / name
    found = answer(
        run("online", "attack", folder, "--policy", folder / "policy.csv", "--solver", solver, "--json")
    )
    for key in ("clean_value", "victim_value", "attacker_value"):
        assert found[key] == pytest.approx(float(EXPECTED[name][key]), abs=1e-12)
    assert found["solver"] == (None if solver == "auto" else solver)


@pytest.mark.parametrize("solver", ["auto", "highs"])
@pytest.mark.parametrize("name", having("guarantee"))
def test_defense_and_the_attack_on_its_file(run, tmp_path, name, solver):
    found = answer(run("online", "defend", CASES / name, "--solver", solver, "--json", "--out", tmp_path))
    expected = float(EXPECTED[name]["guarantee"])
    assert found["status"] == "optimal"
    assert found["guarantee"] == pytest.approx(expected, abs=1e-12)
    assert found["upper_bound"] == pytest.approx(expected, rel=1e-6, abs=1e-6)
    attacked = answer(run("online", "attack", CASES / name, "--policy", tmp_path / "policy.csv", "--json"))
    assert attacked["victim_value"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("name", having("rollback_guarantee"))
def test_rollback_is_optimal_only_where_it_is_proved(run, name):
    found = answer(run("online", "defend", CASES / name, "--method", "rollback", "--json"))
    best = float(EXPECTED[name]["guarantee"])
    assert found["guarantee"] == float(EXPECTED[name]["rollback_guarantee"])
    assert found["upper_bound"] >= best
    assert (found["status"] == "optimal") == (found["guarantee"] == best)


def test_the_policy_class_is_named(run):
    lied_to = answer(run("online", "defend", CASES / "randomised_victim_wins", "--json"))
    assert lied_to["policy_class"] == "deterministic policies of the current observation"
    informed = answer(run("online", "defend", CASES / "defense_turn_based_discounted", "--json"))
    assert informed["policy_class"].startswith("all policies")


def test_the_attack_is_written_one_table_for_each_surface(run, case, tmp_path):
    folder = case("pessimistic_tie", allowed_rewards="state,action,replacement;s,b,-3")
    out = tmp_path / "out"
    found = answer(run("online", "attack", folder, "--policy", folder / "policy.csv", "--out", out, "--json"))
    assert (found["victim_value"], found["true_value"]) == (-3, 2)
    assert (out / "action_attack.csv").read_text() == "step,state,action,replacement\n0,s,a,b\n"
    assert (out / "reward_attack.csv").read_text() == "state,action,replacement\ns,b,-3.0\n"
    assert pd.read_csv(out / "state_attack.csv").empty
    assert pd.read_csv(out / "observation_attack.csv").empty


def test_the_weight_flag_overrides_the_file(run):
    folder = CASES / "pessimistic_tie"
    found = answer(
        run("online", "attack", folder, "--policy", folder / "policy.csv", "--attacker-weight", -1, "--json")
    )
    assert (found["victim_value"], found["attacker_value"]) == (-7, 7)


def test_the_shipped_maze_is_the_example(run, tmp_path):
    assert run("example", "maze", "--out", tmp_path).exit_code == 0
    assert {file.name: file.read_text() for file in MAZE.glob("*.csv")} == {
        file.name: file.read_text() for file in tmp_path.glob("*.csv")
    }


def test_simulate_command(run, tmp_path):
    words = "online", "simulate", MAZE, "--policy", MAZE / "policy.csv", "--episodes", 3
    found = answer(run(*words, "--out", tmp_path, "--json"))
    assert found["mean_return"] == found["victim_value"]
    assert len(pd.read_csv(tmp_path / "trajectories.csv")) == 3 * found["horizon"]


def test_default_routes_do_not_import_pyomo():
    script = f"""
import sys, rpmodels as rp
for path in {[str(MAZE), str(CASES / "randomised_victim_wins")]}:
    assert rp.online.defend(rp.online.read_threat(path)).status == "optimal"
assert "pyomo" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
