"""Says why a run's cross-validated loss should not be trusted."""

from typing import Any


def leak_warning(columns: list[str], run: str) -> str:
    return (
        f"Likely leak in {', '.join(columns)}: it differs far more between training and test pairs "
        f"than our models' columns do, so do not trust the cross-validated loss of {run}. Make the "
        "column out of fold, on the `fold` column of oof.parquet."
    )


def leak_warnings(metrics: dict[str, Any], run: str) -> list[str]:
    """Return each likely leak that a run's `metrics.json` records."""
    found = []
    if metrics.get("likely_leaks"):
        found.append(leak_warning(metrics["likely_leaks"], run))
    if metrics.get("parted_copies"):
        found.append(f"Likely leak in {run}: its own folds part the copies of some pairs.")
    if metrics.get("facts", {}).get("is_quoras") and metrics["settings"]["starter"]:
        found.append(f"Likely leak in {run}: the starter has seen the labels of Quora's pairs.")
    return found
