"""How often default settings give a true guarantee, or refuse, when the files are damaged."""

from tests.benchmarks.timing import heading, row
from tests.poisoning.rounding import DAMAGE, tally


def main(quick=False):
    verdicts = ("true", "false", "refused", "no guarantee")
    heading("Guarantees under default settings", "Damage", *map(str.capitalize, verdicts))
    for damage in DAMAGE:
        counts = tally(damage, range(10_000, 10_010 if quick else 10_200))
        row(damage, *(counts[verdict] for verdict in verdicts))
