"""The `tune` command."""

import os
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import optuna
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from competition.errors import FitError, InputError
from competition.experiments.tuning.outputs import (
    COLUMNS,
    read_best,
    require_history_room,
    write_best,
    write_history,
)
from competition.experiments.tuning.storage import open_storage
from competition.experiments.tuning.study import (
    EARLY_STEP,
    HALVING,
    LATE_STEP,
    open_study,
    searched_values,
    suggest,
)
from competition.experiments.tuning.targets import Target, base_model_target, booster_target
from competition.experiments.tuning.verdict import judge_study
from competition.inputs import open_run
from competition.models.registry import BASE_MODELS
from competition.models.stacking.boosters import BOOSTERS
from competition.nested_settings import merged
from competition.options import Options
from competition.outputs.leaks import leak_warnings
from competition.outputs.outcome import input_leaks
from competition.runtime.files import require_writable
from competition.runtime.log import inform
from competition.settings import chosen_settings

FAR_FEWER_ROWS = 0.5
NO_REFIT = {"refit": False}


def tune_model(
    options: Options,
    model: str,
    stack: str | None,
    trials: int,
    timeout: float | None,
    url: str | None,
) -> pd.DataFrame:
    """Add trials to the model's study, and write `best.toml`. See `api.tune` for the result."""
    if model not in (*BASE_MODELS, *BOOSTERS):
        raise InputError(f"--model {model}: choose among {', '.join([*BASE_MODELS, *BOOSTERS])}.")
    options = replace(options, models=model) if model in BASE_MODELS else options
    out = options.out
    config = chosen_settings(options.config, None)
    # A refit only scores test pairs, and trials are judged on training pairs.
    cross_encoders = dict.fromkeys(config.get("cross_encoders", ()), NO_REFIT)
    without_refits = merged(config, {"transformer": NO_REFIT, "cross_encoders": cross_encoders})
    options = replace(options, config=without_refits)
    require_writable(out)
    read_best(out)  # if it is spoiled, say so before the first trial
    with open_storage(url, out) as storage, open_run(options) as (inputs, compute):
        stack = stack or ("final" if inputs.test else "text")
        target = (
            booster_target(model, f"{stack}_stack", inputs, compute)
            if model in BOOSTERS
            else base_model_target(model, inputs, compute)
        )
        study = open_study(storage, target, options.seed, shared=url is not None)
        require_history_room(out, study.study_name)

        def save(*_: object) -> None:
            complete = study.get_trials(states=[TrialState.COMPLETE])
            if complete:
                write_best(out, config, target.section, _changes(study, target))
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
        is_sampled = options.rows or inputs.recipe.settings.tune_share <= FAR_FEWER_ROWS
        table = _trials_table(study, target)
        table.attrs.update(judge_study(study, target, out / "best.toml", bool(is_sampled)))
        if leaks := leak_warnings(input_leaks(inputs), "this study"):
            table.attrs.update(is_clear=False, verdict="\n".join([*leaks, "So no gain is clear."]))
        return table


def _cross_validate(trial: optuna.Trial, target: Target, deadline: float) -> float:
    trial.set_user_attr("process", os.getpid())
    values = suggest(target, trial)
    settings = target.settings.model_copy(update=values)
    first_step = 0
    losses: list[float] = []

    def report(loss: float, step: int, done: str) -> None:
        trial.report(loss, step)
        poor = trial.should_prune() and not trial.user_attrs.get("preset")
        if len(losses) < target.folds and (poor or time.monotonic() > deadline):
            why = "pruned" if poor else "out of time"
            inform(f"Trial {trial.number}: {why} after {done}, at {loss:.5f} with {values}")
            raise optuna.TrialPruned

    try:
        for rung, loss in enumerate(target.early_losses(settings)):
            report(loss, EARLY_STEP * HALVING**rung, f"early try {rung + 1}")
            first_step = LATE_STEP
        with closing(target.fold_losses(settings)) as folds:
            for fold, row_losses in enumerate(folds):
                losses.append(float(row_losses.mean()))
                report(float(np.mean(losses)), first_step + fold, f"{fold + 1} fold(s)")
    except FitError as error:
        inform(f"Trial {trial.number}: failed. {error}")
        raise
    inform(f"Trial {trial.number}: {np.mean(losses):.5f} with {values}")
    return float(np.mean(losses))


def _summary(trial: FrozenTrial) -> tuple[int, str, float | None]:
    loss = trial.value if trial.state == TrialState.COMPLETE else None
    return trial.number, trial.state.name.lower(), loss


def _changes(study: optuna.Study, target: Target) -> dict[str, object]:
    """Leave out all else, as the preset has other values for it at other sizes of data."""
    start = target.settings.model_dump()
    return {name: value for name, value in study.best_params.items() if value != start[name]}


def _trials_table(study: optuna.Study, target: Target) -> pd.DataFrame:
    start = searched_values(target)
    rows = [
        dict(zip(COLUMNS, _summary(trial), strict=True))
        | (start if trial.user_attrs.get("preset") else trial.params)
        for trial in study.trials
    ]
    table = pd.DataFrame(
        rows, columns=list(dict.fromkeys(key for row in rows for key in row)) or COLUMNS
    )
    return table.astype({"log_loss": float}).sort_values(
        "log_loss", kind="stable", ignore_index=True
    )
