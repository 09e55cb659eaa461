"""The whole pipeline, top to bottom."""

from competition.kaggle.final_stack import final_stack_inputs, find_shifts
from competition.kaggle.inputs import Inputs, open_run
from competition.kaggle.prior import check_prior, choose_correction
from competition.options import Options
from competition.reading.pairs import PairTable
from competition.report.page import render_report
from competition.runs.outcome import Outcome, Submission
from competition.runs.outputs import require_room, write_outputs
from competition.runs.plan import announce_stages
from competition.runtime.compute import Compute
from competition.runtime.folders import sole_writer
from competition.search.learning import learn_search
from competition.training.stacks import fit_stack
from competition.training.text_model import TextModel, train_text_model


def run_pipeline(options: Options) -> Outcome:
    """Read the inputs, train, score the test pairs, and write the outputs."""
    check_prior(options.test_prior)
    with sole_writer(options.out, wait=False), open_run(options) as (inputs, compute):
        require_room(options.out, options.name, with_submission=inputs.test is not None)
        announce_stages(inputs, compute)
        outcome = run_stages(inputs, options.test_prior, compute)
        write_outputs(outcome, options.out, options.name, render_report, compute)
    return outcome


def run_stages(inputs: Inputs, test_prior: str, compute: Compute) -> Outcome:
    train, recipe = inputs.train, inputs.recipe
    settings = recipe.settings

    text = train_text_model(train, recipe, compute)
    submission = None
    if inputs.test is not None:
        submission = make_submission(inputs, inputs.test, text, test_prior, compute)
    with compute.stage("search"):
        fold_model = text.without_first_fold(settings.seeds, compute.device)
        search_profile = learn_search(
            train, text.folds, fold_model, recipe.retriever, settings, recipe.seed, compute
        )
    return Outcome(inputs, text, search_profile, submission)


def make_submission(
    inputs: Inputs, test: PairTable, text: TextModel, test_prior: str, compute: Compute
) -> Submission:
    final, recipe = final_stack_inputs(inputs, test, text, compute), inputs.recipe
    if final.graph or final.test_extra:
        with compute.stage("final stack"):
            stack = fit_stack(final.stack_data, recipe.settings.final_stack, recipe.seed, compute)
        with compute.stage("test: final stack"):
            logits = final.test.score_stack(stack.stack, final.test_columns)
    else:  # there is nothing to add to the text stack
        stack, logits = text.stack, final.test_logits["text_stack"]
    correction = choose_correction(test_prior, inputs.train, test, final.graph)
    all_logits = final.test_logits | {"final_stack": logits}
    return Submission(test, final, stack, all_logits, correction, *find_shifts(final))
