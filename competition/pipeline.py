"""The whole pipeline, top to bottom."""

from functools import cached_property

from competition.files import exclusive, require_replaceable
from competition.options import Options
from competition.outcome import Outcome
from competition.outputs import write_outputs
from competition.report.tables import print_scores
from competition.run import SAMPLE, SAMPLE_NOTICE, Run, open_run, with_data
from competition.scorer import InputScorer
from competition.stages.base_models import BaseResult, train_base_models
from competition.stages.chunks import Chunks
from competition.stages.final_stack import FinalInputs
from competition.stages.prior import check_prior, choose_correction
from competition.stages.stacks import StackData, StackResult, fit_stack
from competition.stages.text_stack import text_stack_data
from competition.stages.training_set import TrainingSet, training_features, training_set
from competition.terminal import say
from features.arrays import Array


class Pipeline:
    """Each stage runs when first asked for, so tuning can stop at the one that it needs."""

    def __init__(self, run: Run) -> None:
        self.run, self.stage = run, run.stopwatch.stage

    @cached_property
    def training(self) -> TrainingSet:
        with self.stage("corpus and vectors"):
            return training_set(self.run)

    @cached_property
    def base(self) -> dict[str, BaseResult]:
        training = self.training
        with self.stage("base models"):
            return train_base_models(self.run, training)

    @cached_property
    def text_data(self) -> StackData:
        base = self.base
        with self.stage("text features"):
            return text_stack_data(self.training, training_features(self.run, self.training), base)

    @cached_property
    def text_stack(self) -> StackResult:
        data = self.text_data
        with self.stage("text stack"):
            return fit_stack(self.run, "text_stack", data)

    @cached_property
    def chunks(self) -> Chunks:
        fits = {name: result.fits for name, result in self.base.items()}
        settings, device = self.run.settings.of_models(), self.run.options.device
        return Chunks(self.run, InputScorer(self.training.lexicon, settings, fits, device))

    @cached_property
    def test_logits(self) -> dict[str, Array]:
        """The base models' and the text stack's."""
        chunks = self.chunks
        with self.stage("test: features and base models"):
            logits = chunks.score_base_models()
        stack = self.text_stack.stack
        with self.stage("test: text stack"):
            return logits | {"text_stack": chunks.score_stack("text_stack", stack)}

    @cached_property
    def final_inputs(self) -> FinalInputs:
        test, train = self.test_logits["text_stack"], self.text_stack.out_of_fold
        with self.stage("graph"):
            return FinalInputs(self.run, self.text_data, train, test)

    def outcome(self) -> Outcome:
        run, inputs = self.run, self.final_inputs
        if run.settings.graph or run.extra.names:
            with self.stage("final stack"):
                data = inputs.for_training()
                final = fit_stack(run, "final_stack", data)
            with self.stage("test: final stack"):
                logits = self.chunks.score_stack("final_stack", final.stack, inputs.for_test)
        else:  # there is nothing to add to the text stack
            data, final, logits = self.text_data, self.text_stack, self.test_logits["text_stack"]
        stacks = {"text_stack": self.text_stack, "final_stack": final}
        test_logits = self.test_logits | {"final_stack": logits}
        correction = choose_correction(run, inputs.graph)
        return Outcome(
            run, self.training, self.chunks.scorer, self.base, stacks, data, test_logits, correction
        )


def run_pipeline(options: Options) -> None:
    options = with_data(options)
    check_prior(options.test_prior)
    require_replaceable(options.out / "model", "model.json")
    with exclusive(options.out), open_run(options) as run:
        outcome = Pipeline(run).outcome()
        write_outputs(outcome)
    print_scores(outcome.scores)
    say(outcome.correction.reason)
    say(f"Wrote {options.out / 'submission.csv'}. The details are in report.html beside it.")
    if options.data == SAMPLE:
        say(SAMPLE_NOTICE)
