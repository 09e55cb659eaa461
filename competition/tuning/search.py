"""The `tune` verb."""

import os
import time
import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import optuna
import psutil
from optuna.trial import FixedTrial, FrozenTrial, TrialState

from competition.errors import FitError, InputError
from competition.kaggle.inputs import open_run, with_data
from competition.kaggle.options import Options
from competition.models.boosters import BOOSTERS
from competition.models.registry import BASE_MODELS
from competition.runtime.digests import digest
from competition.runtime.files import require_writable
from competition.runtime.terminal import say
from competition.settings import read_config
from competition.tuning.best import read_best, write_best
from competition.tuning.history import require_history_room, write_history
from competition.tuning.storage import open_storage
from competition.tuning.targets import Target, base_model_target, booster_target

RANDOM_TRIALS = 6  # before TPE takes over
UNPRUNED_TRIALS = 2


class RunningMeanPruner(optuna.pruners.BasePruner):
    """Optuna's `MedianPruner` takes a trial's best step, so an easy fold would save it."""

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        step, complete = trial.last_step, study.get_trials(states=[TrialState.COMPLETE])
        if step is None or len(complete) < UNPRUNED_TRIALS:
            return False
        median = np.median([one.intermediate_values.get(step, np.inf) for one in complete])
        return bool(trial.intermediate_values[step] > median)


def tune_model(
    options: Options,
    model: str,
    stack: str | None,
    trials: int,
    timeout: float | None,
    url: str | None,
) -> None:
    if model not in (*BASE_MODELS, *BOOSTERS):
        raise InputError(f"--model {model}: choose among {', '.join([*BASE_MODELS, *BOOSTERS])}.")
    options = with_data(replace(options, models=model) if model in BASE_MODELS else options)
    out, config = options.out, read_config(options.config)
    require_writable(out)
    read_best(out)  # if it is spoiled, say so before the first trial
    with open_storage(url, out) as storage, open_run(options) as (inputs, services):
        stack = stack or ("final" if inputs.test else "text")
        target = (
            booster_target(model, f"{stack}_stack", inputs, services)
            if model in BOOSTERS
            else base_model_target(model, inputs, services)
        )
        study = _open_study(storage, target, options.seed, shared=url is not None)
        require_history_room(out, study.study_name)

        def save(*_: object) -> None:
            complete = study.get_trials(states=[TrialState.COMPLETE])
            if complete:
                write_best(
                    out, config, target.section, target.settings.model_dump() | study.best_params
                )
            write_history(out, study.study_name, [_summary(trial) for trial in study.trials])

        deadline = np.inf if timeout is None else time.monotonic() + timeout
        study.optimize(
            lambda trial: _cross_validate(trial, target, deadline),
            n_trials=trials,
            timeout=timeout,
            catch=FitError,
            callbacks=[save],
        )
        save()
        print(_verdict(study, options))


def _open_study(
    storage: optuna.storages.RDBStorage, target: Target, seed: int, shared: bool
) -> optuna.Study:
    start = _searched_values(target)
    # Whatever else could change a trial's loss is in the name, so unlike trials never mix.
    fixed = {key: value for key, value in target.settings.model_dump().items() if key not in start}
    name = f"{target.section}-{digest(target.data_key, fixed, seed)[:12]}"
    create = partial(
        optuna.create_study,
        storage=storage,
        direction="minimize",
        pruner=RunningMeanPruner(),
        load_if_exists=True,
    )
    study = create(study_name=name)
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


def _cross_validate(trial: optuna.Trial, target: Target, deadline: float) -> float:
    trial.set_user_attr("process", os.getpid())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Fixed parameter")
        target.search_space(trial)
    losses: list[float] = []
    try:
        with closing(target.fold_losses(target.settings.model_copy(update=trial.params))) as folds:
            for fold, loss in enumerate(folds):
                losses.append(loss)
                trial.report(float(np.mean(losses)), fold)
                poor = trial.should_prune() and not trial.user_attrs.get("preset")
                if fold < target.folds - 1 and (poor or time.monotonic() > deadline):
                    why = "pruned" if poor else "out of time"
                    say(
                        f"Trial {trial.number}: {why} after {len(losses)} fold(s), at "
                        f"{np.mean(losses):.5f}"
                    )
                    raise optuna.TrialPruned
    except FitError as error:
        say(f"Trial {trial.number}: failed. {error}")
        raise
    say(f"Trial {trial.number}: {np.mean(losses):.5f} with {trial.params}")
    return float(np.mean(losses))


def _summary(trial: FrozenTrial) -> tuple[int, str, float | None]:
    loss = trial.value if trial.state == TrialState.COMPLETE else None
    return trial.number, trial.state.name.lower(), loss


def _verdict(study: optuna.Study, options: Options) -> str:
    complete = study.get_trials(states=[TrialState.COMPLETE])
    if not complete:
        return f"Study {study.study_name}: no trial has finished yet. Run again to continue."
    presets = [trial.value for trial in complete if trial.user_attrs.get("preset") and trial.value]
    gain = (
        f", a gain of {presets[0] - study.best_value:.5f} over the preset's {presets[0]:.5f}"
        if presets
        else ""
    )
    return (
        f"Study {study.study_name}, {len(study.trials)} trials: best log loss "
        f"{study.best_value:.5f}{gain}.\n"
        f"Use it with --config {options.out / 'best.toml'}"
    )
