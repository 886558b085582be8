"""Which separators a class of costs needs. A new class is a `Separator` in a file of its own, listed here."""

from rpmodels.poisoning.exact.convex import Convex
from rpmodels.poisoning.exact.l1 import L1
from rpmodels.poisoning.exact.l2 import L2
from rpmodels.poisoning.exact.linf import LInfinity
from rpmodels.poisoning.exact.power import Power, exponent
from rpmodels.poisoning.exact.ranges import Range
from rpmodels.poisoning.exact.rays import Rays
from rpmodels.poisoning.exact.section import EXPONENTS
from rpmodels.poisoning.exact.separator import Separator
from rpmodels.poisoning.threat import Threat


def separators_for(threat: Threat) -> list[Separator]:
    """Separators whose classes together make up the threat's, the cheapest first. An empty Θ needs none."""
    if not len(threat.knowledge.cone.tight):
        return []
    rays, costs = Rays(threat.knowledge), threat.costs
    separators: list[Separator] = []
    if costs.convex or any(first == 1 for first, _ in costs.ranges):
        separators.append(L1(rays))
    if costs.infinity:
        separators.append(LInfinity(rays))
    if costs.convex:
        separators.append(Convex(rays))
    for first, last in costs.ranges:
        if first < last or (first > 1 and not EXPONENTS[0] <= exponent(first) <= EXPONENTS[1]):
            separators.append(Range(rays, first, last))
        elif first > 1:
            separators.append(L2(rays) if first == 2 else Power(rays, first))
    return separators
