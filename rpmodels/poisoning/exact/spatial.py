"""Decide a section by splitting boxes: in NumPy alone, or with a MILP on each box."""

from typing import NamedTuple

import numpy as np

from rpmodels.mdp.arrays import Floats
from rpmodels.poisoning.exact.boxes import Boxes, Relaxation
from rpmodels.poisoning.exact.section import Section, signed_power
from rpmodels.poisoning.exact.turn import Turn

MOST_COORDINATES = 200
BATCH_ENTRIES = 12_000
RESOLUTION = 1e-10
"""A box whose bound falls short by less than this, with no harmful point in sight, cannot be decided."""
MILP_MARGIN = 1e-5
"""How far above 0 a solver's dual bound must be, to outweigh its tolerances."""
PROBES, CHORDS, TANGENTS = 3, 12, 10


class Finding(NamedTuple):
    safe: bool = False
    points: Floats | None = None
    """Harmful points, if any were met."""


def decide(section: Section | None, turn: Turn, tilt: float) -> Finding:
    """Prove that a section has no harmful point, or stop at points that are harmful under `tilt`."""
    if section is not None and not section.width:
        return Finding(safe=True)
    if section is None or len(section.counted) > MOST_COORDINATES or (corners := section.boxes(turn)) is None:
        return Finding()
    route = _by_bounds if turn.backend.automatic else _by_milps
    return route(Relaxation(section), Boxes.between(*corners, section), turn, tilt)


def method(turn: Turn) -> str:
    return (
        "branch and bound"
        if turn.backend.automatic
        else f"bound tightening and MILPs on {turn.backend.solver}"
    )


def _by_bounds(relaxation: Relaxation, roots: Boxes, turn: Turn, tilt: float) -> Finding:
    """Depth first, a batch at a time, so that memory stays bounded."""
    batch = max(BATCH_ENTRIES // roots.lower.shape[1], 16)
    stack = [roots]
    while stack and not turn.stopped:
        parts = [stack.pop()]
        while stack and sum(part.size for part in parts) < batch:
            parts.append(stack.pop())
        boxes = Boxes.joined(parts)
        if boxes.size > batch:
            stack.append(boxes.take(slice(batch, None)))
        boxes, _ = relaxation.examine(boxes.take(slice(batch)))
        if (points := _harmful(relaxation.section, boxes.point, tilt)) is not None:
            return Finding(points=points)
        if _exhausted(relaxation.section, boxes):
            return Finding()
        if boxes.size:
            stack.append(relaxation.split(boxes))
    return Finding(safe=not stack)


def _by_milps(relaxation: Relaxation, roots: Boxes, turn: Turn, tilt: float) -> Finding:
    """Tighten a box, solve its MILP, and where that proves nothing split the box at the MILP's point."""
    from rpmodels.control.algebra import values_of
    from rpmodels.poisoning.models.power import power_formulation

    section = relaxation.section
    roots, _ = relaxation.examine(roots, steps=10)
    stack = [roots.take([position]) for position in range(roots.size)]
    while stack and not turn.stopped:
        box = stack.pop()
        for _ in range(PROBES):
            box, pieces = relaxation.probe(box)
            if (points := _harmful(section, pieces.point, tilt)) is not None:
                return Finding(points=points)
            if not box.size:
                break
        else:
            lower, upper = box.lower[0], box.upper[0]
            model = power_formulation(section, lower, upper, knots(section, lower, upper))
            solution = turn.solve(model, cutoff=2 * MILP_MARGIN, stop_at=0.0, gap=0.2)
            if solution.bound >= MILP_MARGIN:
                continue
            if solution.x is not None:
                box = box._replace(point=values_of(model.point)[None])
            if (points := _harmful(section, box.point, tilt)) is not None:
                return Finding(points=points)
            if _exhausted(section, box):
                return Finding()
            halves = relaxation.split(box)
            stack += [halves.take([0]), halves.take([1])]
    return Finding(safe=not stack)


def knots(section: Section, lower: Floats, upper: Floats, chords: int = CHORDS) -> list[Floats]:
    """Knots for each coordinate. Evenly spaced in |x|^(r/2), they all leave about the same error."""
    power, side = section.exponent / 2, section.convex_side
    ends = side * signed_power(np.stack([lower, upper]), power)
    convex, concave = side * np.maximum(ends, 0.0), side * np.minimum(ends, 0.0)
    lengths = (concave[1] - concave[0]) * section.counted
    counts = np.ceil(lengths / max(lengths.sum() / chords, 1e-3)).astype(np.intp)
    spaced = [
        np.append(_inside(concave[:, i], count + 1), _inside(convex[:, i], TANGENTS))
        for i, count in enumerate(counts)
    ]
    return [signed_power(each, 1 / power) for each in spaced]


def _inside(ends: Floats, count: int) -> Floats:
    return np.linspace(ends[0], ends[1], count)[1:-1]


def _harmful(section: Section, relaxed: Floats, tilt: float) -> Floats | None:
    """The harmful points among those with the same y as the relaxed ones."""
    with np.errstate(all="ignore"):
        points = section.points(np.maximum(relaxed[:, : section.width], 0.0))
        harmful = section.harmful(points, tilt)
    return points[harmful] if harmful.any() else None


def _exhausted(section: Section, boxes: Boxes) -> bool:
    heights = (section.curve(boxes.upper) - section.curve(boxes.lower)) @ section.counted
    return bool((heights < RESOLUTION).any())
