"""LightGBM and XGBoost behind one interface. Both run a fixed number of rounds.

Neither is given a thread count, so both follow OpenMP's limit, also in a forked process.
"""

import json
import warnings
from typing import TYPE_CHECKING, NamedTuple

import lightgbm
import numpy as np
import xgboost
from pydantic import Field, NonNegativeFloat, PositiveInt

from competition.models.interface import Array, StrictSettings

if TYPE_CHECKING:
    from optuna import Trial


BINS = 128
ROWS_FOR_BINS = 50_000  # a sample finds their edges as well as all rows, in less time and memory
MOST_ROUNDS = 1000  # the most that `tune` tries, if time allows


class Rows(NamedTuple):
    inputs: Array
    labels: Array
    anchor: int | None = None  # the column of a logit that the linear member starts from


class Boosted(NamedTuple):
    model: Array  # the booster's own format, as bytes
    curve: Array  # the loss on the watched rows after each round


class BoosterSettings(StrictSettings):
    rounds: PositiveInt = 180
    learning_rate: float = Field(0.08, gt=0, le=1)
    feature_share: float = Field(0.3, gt=0, le=1)
    row_share: float = Field(0.8, gt=0, le=1)
    l2: NonNegativeFloat = 10.0


def _suggest_shared(trial: "Trial", most_rounds: int) -> None:
    trial.suggest_int("rounds", max(most_rounds // 10, 1), most_rounds, log=True)
    trial.suggest_float("learning_rate", 0.01, 0.2, log=True)
    trial.suggest_float("feature_share", 0.1, 0.7)
    trial.suggest_float("row_share", 0.5, 1)
    trial.suggest_float("l2", 0.1, 300, log=True)


class LightGBM:
    SUFFIX = ".txt"

    class Settings(BoosterSettings):
        leaves: int = Field(63, ge=2, le=4096)
        min_leaf_rows: PositiveInt = 100
        extra_trees: bool = False

    @staticmethod
    def search_space(trial: "Trial", most_rounds: int = MOST_ROUNDS) -> None:
        _suggest_shared(trial, most_rounds)
        trial.suggest_int("leaves", 4, 255, log=True)
        trial.suggest_int("min_leaf_rows", 5, 1000, log=True)
        trial.suggest_categorical("extra_trees", [False, True])

    @staticmethod
    def fit(
        settings: Settings, rows: Rows, watched: Rows | None, seed: int, device: str
    ) -> Boosted:
        """The `watched` rows only draw the learning curve."""
        parameters = {
            "objective": "binary",
            "learning_rate": settings.learning_rate,
            "num_leaves": settings.leaves,
            "min_data_in_leaf": settings.min_leaf_rows,
            "extra_trees": settings.extra_trees,
            "feature_fraction": settings.feature_share,
            "bagging_fraction": settings.row_share,
            "bagging_freq": 1,
            "lambda_l2": settings.l2,
            "max_bin": BINS - 1,
            "bin_construct_sample_cnt": ROWS_FOR_BINS,
            "feature_pre_filter": False,
            "seed": seed,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        history: dict[str, dict[str, list[float]]] = {}
        training = lightgbm.Dataset(rows.inputs, rows.labels)
        booster = lightgbm.train(
            parameters,
            training,
            settings.rounds,
            valid_sets=[training.create_valid(watched.inputs, watched.labels)] if watched else [],
            callbacks=[lightgbm.record_evaluation(history)],
        )
        curve = history["valid_0"]["binary_logloss"] if watched else []
        return _boosted(booster.model_to_string().encode(), curve)

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._booster = lightgbm.Booster(model_str=model.decode())

    def logits(self, inputs: Array) -> Array:
        return np.asarray(self._booster.predict(inputs, raw_score=True))

    def shap(self, inputs: Array) -> Array:
        """Each input's part in each logit, and last the constant part."""
        return np.asarray(self._booster.predict(inputs, pred_contrib=True))

    def gain(self) -> Array:
        return self._booster.feature_importance("gain")


class XGBoost:
    SUFFIX = ".ubj"

    class Settings(BoosterSettings):
        rounds: PositiveInt = 110
        learning_rate: float = Field(0.12, gt=0, le=1)
        depth: int = Field(7, ge=1, le=16)
        min_leaf_weight: NonNegativeFloat = 10.0

    @staticmethod
    def search_space(trial: "Trial", most_rounds: int = MOST_ROUNDS) -> None:
        _suggest_shared(trial, most_rounds)
        trial.suggest_int("depth", 2, 10)
        trial.suggest_float("min_leaf_weight", 0.5, 100, log=True)

    @staticmethod
    def fit(
        settings: Settings, rows: Rows, watched: Rows | None, seed: int, device: str
    ) -> Boosted:
        parameters = {
            "objective": "binary:logistic",
            "eta": settings.learning_rate,
            "max_depth": settings.depth,
            "min_child_weight": settings.min_leaf_weight,
            "colsample_bytree": settings.feature_share,
            "subsample": settings.row_share,
            "lambda": settings.l2,
            "max_bin": BINS,
            "seed": seed,
            "device": device,
        }
        history: xgboost.callback.TrainingCallback.EvalsLog = {}
        sample = np.random.default_rng(seed).permutation(len(rows.labels))[:ROWS_FOR_BINS]
        bins = xgboost.QuantileDMatrix(rows.inputs[np.sort(sample)], max_bin=BINS)
        training = xgboost.QuantileDMatrix(rows.inputs, rows.labels, max_bin=BINS, ref=bins)
        watching = [(xgboost.DMatrix(watched.inputs, watched.labels), "w")] if watched else []
        booster = xgboost.train(
            parameters,
            training,
            settings.rounds,
            evals=watching,
            evals_result=history,
            verbose_eval=False,
        )
        return _boosted(bytes(booster.save_raw("ubj")), history["w"]["logloss"] if watched else [])

    @staticmethod
    def works_on_cuda() -> bool:
        """Its build may lack CUDA, or kernels for this GPU, whatever PyTorch's has."""
        try:
            with warnings.catch_warnings(action="ignore"):
                rows = xgboost.DMatrix(np.eye(2), [0, 1])
                config = xgboost.train({"device": "cuda"}, rows, 1).save_config()
        except xgboost.core.XGBoostError:
            return False
        return bool(json.loads(config)["learner"]["generic_param"]["device"] != "cpu")

    def __init__(self, model: bytes) -> None:
        self.model = model
        self._booster = xgboost.Booster(model_file=bytearray(model))

    def logits(self, inputs: Array) -> Array:
        return np.asarray(self._booster.inplace_predict(inputs, predict_type="margin"))

    def shap(self, inputs: Array) -> Array:
        matrix = xgboost.DMatrix(inputs)
        return self._booster.predict(matrix, pred_contribs=True)

    def gain(self) -> Array:
        gains = self._booster.get_score(importance_type="total_gain")
        return np.array([gains.get(f"f{i}", 0.0) for i in range(self._booster.num_features())])


def _boosted(model: bytes, curve: object) -> Boosted:
    return Boosted(np.frombuffer(model, np.uint8), np.array(curve, np.float64))


Booster = LightGBM | XGBoost
BOOSTERS: dict[str, type[Booster]] = {"lightgbm": LightGBM, "xgboost": XGBoost}
