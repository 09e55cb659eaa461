"""The whole pipeline, top to bottom."""

from competition.kaggle.final_stack import final_stack_inputs, find_shifts
from competition.kaggle.inputs import Inputs, open_run
from competition.kaggle.prior import check_prior, choose_correction
from competition.options import Options
from competition.reading.pairs import PairTable
from competition.report.page import render_report
from competition.runs.audit import contradictions, warn_of_contradictions
from competition.runs.outcome import Outcome, Submission
from competition.runs.outputs import require_room, write_outputs
from competition.runtime.compute import Compute
from competition.runtime.folders import sole_writer
from competition.runtime.log import inform, warn
from competition.search.learning import learn_search
from competition.sources.base_models import QuickModel
from competition.training.stacks import fit_stack
from competition.training.text_model import TextModel, train_text_model

# From docs/speed.md, for 354,078 training and 49,976 test pairs.
TIME_ON_QUORA = {
    "quick": "takes about 4 minutes on two cores",
    "cpu": "takes about 40 minutes on two recent cores",
    "overnight": "takes about three and a half hours on two cores",
    "gpu": "has not been timed",
}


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

    contradicting = contradictions(train)
    warn_of_contradictions(contradicting)
    text = train_text_model(train, recipe, compute)
    submission = None
    if inputs.test is not None:
        submission = make_submission(inputs, inputs.test, text, test_prior, compute)
    with compute.stage("search"):
        fold_model = text.without_first_fold(recipe, compute.device)
        search_profile = learn_search(
            train, text.folds, fold_model, recipe.retriever, settings, recipe.seed, compute
        )
    outcome = Outcome(inputs, text, search_profile, submission, contradicting)
    if not outcome.judgement.beats_all:
        warn(outcome.judgement.verdict)
    return outcome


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


def announce_stages(inputs: Inputs, compute: Compute) -> None:
    recipe, has_test = inputs.recipe, inputs.test is not None
    has_final_stack = has_test and (recipe.settings.graph or inputs.extra.train)
    stages = {
        "read": True,
        "corpus and vectors": True,
        "quick base models": True,
        **{source.name: not isinstance(source, QuickModel) for source in recipe.sources},
        "text stack": True,
        "test: features and base models": has_test,
        "test: text stack": has_test,
        "graph": has_test and recipe.settings.graph,
        "final stack": has_final_stack,
        "test: final stack": has_final_stack,
        "search": True,
        "outputs": True,
    }
    compute.stopwatch.planned = [name for name, wanted in stages.items() if wanted]
    inform(f"Stages: {'; '.join(compute.stopwatch.planned)}.")
    quicker = "--rows 20000" if recipe.preset == "quick" else "--preset quick or --rows 20000"
    inform(
        f"On Quora's 354,000 pairs, the {recipe.preset} preset {TIME_ON_QUORA[recipe.preset]}. For "
        f"a quicker try, pass {quicker}."
    )
