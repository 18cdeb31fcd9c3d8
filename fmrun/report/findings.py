"""What the evaluations found, in their own words."""

from dataclasses import dataclass

from fmrun.report.scores import Comparison
from fmrun.report.variants import Variant

COPY_VERDICTS = ("Samples are copies", "Samples are partly memorised")  # how eval starts those lines


@dataclass(frozen=True)
class Findings:
    """One evaluation's."""

    variant: Variant
    label: str
    copies: list[str]  # the lines that say that samples are copies
    others: list[str]


def findings_of(comparison: Comparison) -> list[Findings]:
    """Those with copies first."""
    found = []
    for variant, evaluations in comparison.evaluations.items():
        name = variant.label(comparison.columns)
        for seed, lines in dict.fromkeys((seed, tuple(each["findings"])) for seed, each in evaluations):
            if lines:
                copies = [line for line in lines if _reports_copies(line)]
                label = f"{name}, seed {'/'.join(seed)}" if seed else name
                found.append(Findings(variant, label, copies, [line for line in lines if line not in copies]))
    return sorted(found, key=lambda findings: not findings.copies)


def has_copies(comparison: Comparison, variant: Variant) -> bool:
    return any(_reports_copies(line) for _, each in comparison.evaluations[variant] for line in each["findings"])


def _reports_copies(line: str) -> bool:
    return line.startswith(COPY_VERDICTS)
