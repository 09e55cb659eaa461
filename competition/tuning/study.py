"""Opens the study that a search belongs to, new or stored, with its sampler and pruner."""

import warnings
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import optuna
import psutil
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from competition.errors import InputError
from competition.runtime.digests import digest
from competition.tuning.targets import Target

RANDOM_TRIALS = 6  # before TPE takes over
UNPRUNED_TRIALS = 2
# A trial reports its folds as steps 0, 1 and so on. If it has early tries, which take steps
# 100 and 300, its folds follow from step 900.
EARLY_STEP, HALVING = 100, 3
LATE_STEP = EARLY_STEP * HALVING**2
# Version 0.1 lacked these settings, and acted as if they had these values.
ADDED = {
    "transformer": {"dropout": 0.1, "tune_vectors": True, "both_orders": True, "most_pairs": 0}
}
# It searched neither of these, so its boosters' studies hold their values in their names.
ONCE_FIXED: dict[str, Any] = {"rounds": range(1, 5001), "extra_trees": (False, True)}


class Pruner(optuna.pruners.SuccessiveHalvingPruner):
    """A third of the trials survive each early try. Then a running mean must beat the median.

    Optuna's `MedianPruner` takes a trial's best step, so an easy fold would save it.
    """

    def __init__(self) -> None:
        super().__init__(min_resource=EARLY_STEP, reduction_factor=HALVING)

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        step = trial.last_step or 0
        if EARLY_STEP <= step < LATE_STEP:
            return super().prune(study, trial)
        complete = study.get_trials(states=[TrialState.COMPLETE])
        # Early tries are costly enough that a single finished trial is a fair rival.
        if len(complete) < (1 if step >= LATE_STEP else UNPRUNED_TRIALS):
            return False
        means = [one.intermediate_values.get(step, one.value) for one in complete]
        return bool(trial.intermediate_values[step] > np.median(np.array(means)))


def open_study(
    storage: optuna.storages.RDBStorage, target: Target, seed: int, shared: bool
) -> optuna.Study:
    start = _searched_values(target)
    name, once_fixed = _name(target, start, seed, optuna.get_all_study_names(storage))
    create = partial(
        optuna.create_study,
        storage=storage,
        direction="minimize",
        pruner=Pruner(),
        load_if_exists=True,
    )
    study = create(study_name=name)
    if once_fixed:
        study.set_user_attr("once_fixed", once_fixed)
    if target.backbone:
        # Version 0.1's studies do not say which weights they tuned, so they take today's.
        if study.user_attrs.get("backbone", target.backbone) != target.backbone:
            study = create(study_name=f"{name}-{target.backbone[:8]}")
        study.set_user_attr("backbone", target.backbone)
    # One seed would have several workers, or a continued study, draw the same settings again.
    sampler_seed = None if shared else seed + len(study.trials)
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=sampler_seed)
    optuna.storages.fail_stale_trials(study)
    for trial in [] if shared else study.get_trials(states=[TrialState.RUNNING]):
        # On one machine there is no need to wait for a killed trial's heartbeat to lapse.
        if not psutil.pid_exists(trial.user_attrs.get("process", -1)):
            study.tell(trial.number, state=TrialState.FAIL, skip_if_finished=True)
    alive = study.get_trials(states=[TrialState.COMPLETE, TrialState.RUNNING, TrialState.WAITING])
    if not any(trial.user_attrs.get("preset") for trial in alive):
        study.enqueue_trial(start, user_attrs={"preset": True})
    return study


def best_values(study: optuna.Study) -> dict[str, Any]:
    return dict(study.user_attrs.get("once_fixed", {})) | study.best_params


def _name(
    target: Target, searched: dict[str, Any], seed: int, stored: list[str]
) -> tuple[str, dict[str, Any]]:
    """Whatever else could change a trial's loss is in the name, so unlike trials never mix.

    Also returns the values that a stored study's trials had without saying so.
    """
    added = ADDED.get(target.section, {}).items()
    values = dict(one for one in target.settings.model_dump().items() if one not in added)

    def name(held: dict[str, Any]) -> str:
        fixed = {
            key: one for key, one in (values | held).items() if key in held or key not in searched
        }
        return f"{target.section}-{digest(target.data_key, fixed, seed)[:12]}"

    keys = [key for key in ONCE_FIXED if key in searched]
    if name({}) not in stored and any(one.startswith(target.section) for one in stored):
        for chosen in product(*([values[key], *ONCE_FIXED[key]] for key in keys)):
            if name(held := dict(zip(keys, chosen, strict=True))) in stored:
                return name(held), held
    return name({}), {}


def _searched_values(target: Target) -> dict[str, Any]:
    """The current values of the settings that the search varies."""
    trial: Any = FixedTrial(target.settings.model_dump())
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a number outside the range is a fine first trial
            target.search_space(trial)
    except ValueError as error:
        raise InputError(
            f"{target.section}: the search cannot start from this value: {error}"
        ) from error
    return dict(trial.params)
