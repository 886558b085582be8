"""Write a model as an LP or MPS file, under names that every solver reads and a person can follow."""

from __future__ import annotations

import io
import re
import unicodedata
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pyomo.repn.plugins.lp_writer import LPWriter
from pyomo.repn.plugins.mps import ProblemWriter_mps

from rpsolvers.algebra import to_pyomo
from rpsolvers.compiler import Compiler
from rpsolvers.problem import Problem
from rpsolvers.recorder import Record

FORMATS = ("lp", "mps")
LONGEST_NAME = 200  # readers allow 255 characters, and the writers add a few
# Names that a reader would take for a number or for a word of the format.
RESERVED = re.compile(
    r"[\d.]|e(\d|$)|inf|nan|(free|end|st|subject|such|bounds?|gen(erals?)?|int(egers?)?|bin(ary|aries)?"
    r"|semis?|sos\d?|(min|max)(imi[sz]e|imum)?|rhs|name|rows|columns|ranges|objsense|endata)$",
    re.IGNORECASE,
)


def write_model(model: Any, path: str | PathLike[str]) -> None:
    """Write a Pyomo model, a `Problem` or a `Record` to a file that ends in ``.lp`` or ``.mps``.

    ``flow["São Paulo", "go left"]`` becomes ``flow(Sao_Paulo,go_left)``; names that would coincide are
    numbered. The numbers are the model's own, without any rescaling.
    """
    path = Path(path)
    file_format = path.suffix.lower().removeprefix(".")
    if file_format not in FORMATS:
        raise ValueError(f"The name of a model file must end in .lp or .mps, unlike {path.name}")
    problem, variables, constraints = _named_form(model)
    flat = to_pyomo(problem.replace(name=_plain(problem.name)))
    taken = {"objective", "one_var_constant"}
    labels = {id(flat.objective): "objective"}
    for stem, components, originals in (("x", flat.x, variables), ("row", flat.rows, constraints)):
        for index, component in components.items():
            name = _name(originals[index]) if originals else f"{stem}({index})"
            labels[id(component)] = _unique(name, taken)

    def labeler(component: Any) -> str:
        return labels.get(id(component), "ONE_VAR_CONSTANT")

    if file_format == "lp":
        text = io.StringIO()
        LPWriter().write(flat, text, labeler=labeler)
        path.write_text(text.getvalue().replace(" ^ 2", " ^2"), encoding="ascii")  # as SCIP wants squares
    else:
        ProblemWriter_mps()(flat, str(path), lambda capability: True, {"labeler": labeler})


def _named_form(model: Any) -> tuple[Problem, Sequence[Any], Sequence[Any]]:
    if isinstance(model, Record):
        return model.problem, model.variables, model.constraints
    if isinstance(model, Problem):
        return model, (), ()
    compiler = Compiler(model)
    return compiler.refresh()[0], compiler.variables, compiler.constraints


def _name(component: Any) -> str:
    parent = component.parent_component()
    if parent is None:  # deleted from its model since the solve
        return "removed"
    name = _plain(parent.name)
    if RESERVED.match(name):
        name = "_" + name
    if not parent.is_indexed():
        return name[:LONGEST_NAME]
    index = component.index()
    labels = ",".join(map(_plain, index if isinstance(index, tuple) else (index,)))
    return f"{name}({labels})"[:LONGEST_NAME]


def _plain(label: Any) -> str:
    """ASCII for any label: accents go, other scripts become code points, and the rest underscores."""
    letters = (each for each in unicodedata.normalize("NFKD", str(label)) if not unicodedata.combining(each))
    text = "".join(f"u{ord(each):04x}" if each.isalnum() and not each.isascii() else each for each in letters)
    return re.sub(r"[^A-Za-z0-9_.]", "_", text)


def _unique(name: str, taken: set[str]) -> str:
    candidate, number = name, 1
    while candidate.lower() in taken:
        number += 1
        candidate = f"{name}_{number}"
    taken.add(candidate.lower())
    return candidate
