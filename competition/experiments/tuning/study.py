"""Opens the study that a search belongs to, new or stored, with its sampler and pruner."""

import warnings
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import optuna
import psutil
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from competition.experiments.tuning.targets import Target
from competition.runtime.digests import digest

RANDOM_TRIALS = 6  # before TPE takes over
UNPRUNED_TRIALS = 2
# A trial reports its folds as steps 0, 1 and so on. If it has early tries, which take steps
# 100 and 300, its folds follow from step 900.
EARLY_STEP, HALVING = 100, 3
LATE_STEP = EARLY_STEP * HALVING**2
# Stored studies were named without these settings, and ran as if they had these values.
UNNAMED_VALUES = {"frozen_share": 0.0, "question_marks": True, "bfloat16_on_cpu": False}


class Pruner(optuna.pruners.SuccessiveHalvingPruner):
    """A third of the trials survive each early try. Then a running mean must beat the median.

    Optuna's `MedianPruner` takes a trial's best step, so one easy fold would save a poor trial.
    """

    def __init__(self) -> None:
        super().__init__(min_resource=EARLY_STEP, reduction_factor=HALVING)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        step = trial.last_step or 0
        if EARLY_STEP <= step < LATE_STEP:
            return super().prune(study, trial)
        complete = study.get_trials(states=[TrialState.COMPLETE])
        # Early tries are costly enough that a single finished trial is enough to compare with.
        if len(complete) < (1 if step >= LATE_STEP else UNPRUNED_TRIALS):
            return False
        means = [one.intermediate_values.get(step, one.value) for one in complete]
        return bool(trial.intermediate_values[step] > np.median(np.array(means)))


def open_study(
    storage: optuna.storages.RDBStorage, target: Target, seed: int, shared: bool
) -> optuna.Study:
    start = searched_values(target)
    study = optuna.create_study(
        study_name=_study_name(target, start, seed),
        storage=storage,
        direction="minimize",
        pruner=Pruner(),
        load_if_exists=True,
    )
    # One seed would have several workers, or a continued study, draw the same settings again.
    sampler_seed = None if shared else seed + len(study.trials)
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=sampler_seed)
    optuna.storages.fail_stale_trials(study)
    if (
        not shared
    ):  # on one machine, there is no need to wait for a killed trial's heartbeat to lapse
        for trial in study.get_trials(states=[TrialState.RUNNING]):
            if not psutil.pid_exists(trial.user_attrs.get("process", -1)):
                study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
    alive = study.get_trials(states=[TrialState.COMPLETE, TrialState.RUNNING, TrialState.WAITING])
    if not any(trial.user_attrs.get("preset") for trial in alive):
        study.enqueue_trial(start, user_attrs={"preset": True})
    return study


def _study_name(target: Target, searched: dict[str, Any], seed: int) -> str:
    """Digest whatever else could change a trial's loss, so that unlike trials never mix."""
    fixed = {
        key: value
        for key, value in target.settings
        if key not in searched and (key, value) not in UNNAMED_VALUES.items()
    }
    name = f"{target.section}-{digest(target.data_key, fixed, seed)[:12]}"
    return f"{name}-{target.backbone[:8]}" if target.backbone else name


def searched_values(target: Target) -> dict[str, Any]:
    """The current values of the settings that the search varies."""
    return suggest(target, FixedTrial(target.settings.model_dump()))


def suggest(target: Target, trial: optuna.trial.BaseTrial) -> dict[str, Any]:
    """Return the trial's value of each searched setting.

    The first trial holds the user's own values. One that its distribution cannot express, such as
    0 on a logarithmic scale, still stands, and Optuna's sampler just learns nothing from it.
    """
    values = {}

    def suggest_one(method: str, name: str, *arguments: object, **options: object) -> None:
        try:
            values[name] = getattr(trial, method)(name, *arguments, **options)
        except ValueError:
            values[name] = getattr(target.settings, name)

    methods = "suggest_int", "suggest_float", "suggest_categorical"
    lenient: Any = SimpleNamespace(**{method: partial(suggest_one, method) for method in methods})
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # a number outside the range is a fine first trial
        target.search_space(lenient)
    return values
