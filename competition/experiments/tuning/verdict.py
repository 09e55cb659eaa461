"""Says whether a study's best trial is clearly better than the settings that it started from."""

from pathlib import Path
from typing import Any

import numpy as np
import optuna
from optuna.trial import TrialState
from scipy.stats import norm

from competition.experiments.tuning.targets import Target
from competition.models.interface import Array

FALSE_ALARMS = 0.025  # the fraction of studies with nothing to gain in which one is recommended


def errors_needed(trials: int) -> float:
    """The best of many trials gains by luck, so Bonferroni's rule asks for a larger gain."""
    return float(norm.isf(FALSE_ALARMS / max(trials, 1)))


def judge_study(
    study: optuna.Study, target: Target, config: Path, is_sampled: bool
) -> dict[str, Any]:
    found = {"gain": 0.0, "error": 0.0, "is_clear": False, "config": str(config)}
    complete = study.get_trials(states=[TrialState.COMPLETE])
    preset = next((trial for trial in complete if trial.user_attrs.get("preset")), None)
    title = f"Study {study.study_name}"
    if preset is None or preset.value is None:
        verdict = (
            f"{title}: no trial has finished with the preset's settings. Run again to continue."
        )
        return found | {"verdict": verdict}
    title += f", {len(study.trials)} trials: best log loss {study.best_value:.5f}"
    if preset.value <= study.best_value:
        verdict = f"{title}. No trial gained over the preset's settings, so keep the preset."
        return found | {"verdict": verdict}

    def row_losses(trial: optuna.trial.FrozenTrial) -> Array:  # its fits are in the cache
        settings = target.settings.model_copy(update=trial.params)
        return np.concatenate(list(target.fold_losses(settings)))

    gains = row_losses(preset) - row_losses(study.best_trial)
    gain, error = float(gains.mean()), float(gains.std(ddof=1) / len(gains) ** 0.5)
    rivals = len(study.get_trials(states=[TrialState.COMPLETE, TrialState.PRUNED])) - 1
    needed = errors_needed(rivals) * error
    lines = [
        f"{title}, a gain of {gain:.5f} ± {error:.5f} over the preset's {preset.value:.5f}.",
        f"The best of {rivals} trial(s) could gain {needed:.5f} by luck.",
    ]
    if gain > needed:
        lines.append(f"This gain is clear. Use it with --config {config}")
    else:
        lines.append("This gain is not clear, so keep the preset.")
    if is_sampled:
        lines.append(
            "The winner was not checked on all rows, and a sample favours stronger penalties and "
            "higher learning rates. Run with and without it, and use `qqp compare`."
        )
    return found | {
        "gain": gain,
        "error": error,
        "is_clear": gain > needed,
        "verdict": "\n".join(lines),
    }
