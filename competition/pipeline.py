"""The whole pipeline, top to bottom."""

from competition.experiments.audit import contradictions, warn_of_contradictions
from competition.experiments.leaks import leak_warning
from competition.experiments.outcome import Outcome, Submission
from competition.experiments.outputs import require_room, write_outputs
from competition.experiments.stages import announce_stages
from competition.inputs import Inputs, open_run
from competition.kaggle.final_stack import final_stack_inputs, find_drift
from competition.kaggle.prior import check_prior, choose_correction
from competition.options import Options
from competition.reading.groups import DrawnPairs
from competition.reading.pairs import PairTable
from competition.runtime.compute import Compute
from competition.runtime.folders import sole_writer
from competition.runtime.log import warn
from competition.training.stacks import fit_stack
from competition.training.text_model import TextModel, train_text_model


def run_pipeline(options: Options) -> Outcome:
    """Read the inputs, train, score the test pairs, and write the outputs."""
    check_prior(options.test_prior)
    with sole_writer(options.out, wait=False), open_run(options) as (inputs, compute):
        require_room(options.out, options.name, with_submission=inputs.test is not None)
        announce_stages(inputs, compute)
        outcome = run_stages(inputs, options.test_prior, compute)
        write_outputs(outcome, options.out, options.name, compute)
    return outcome


def run_stages(inputs: Inputs, test_prior: str, compute: Compute) -> Outcome:
    # Audit the labels.
    contradicting = contradictions(inputs.train)
    warn_of_contradictions(contradicting)

    # Compute the features, cross-validate the base models, and stack them.
    text = train_text_model(inputs.train, inputs.recipe, compute)

    # Score the test pairs, add the question graph, and stack again.
    submission = None
    if inputs.test is not None:
        submission = make_submission(inputs, inputs.test, text, test_prior, compute)

    search_profile = inputs.recipe.search_profile
    if isinstance(inputs.train, DrawnPairs):
        from competition.groups.learning import learn_search  # only groups need search

        with compute.stage("search"):
            search_profile = learn_search(inputs.train, text, inputs.recipe, compute)

    outcome = Outcome(inputs, text, search_profile, submission, contradicting)
    if not outcome.judgement.beats_all:
        warn(outcome.judgement.verdict)
    return outcome


def make_submission(
    inputs: Inputs, test: PairTable, text: TextModel, test_prior: str, compute: Compute
) -> Submission:
    recipe = inputs.recipe
    final = final_stack_inputs(inputs, test, text, compute)
    if final.graph or final.test_extra:
        with compute.stage("final stack"):
            stack = fit_stack(final.stack_data, recipe.settings.final_stack, recipe.seed, compute)
        with compute.stage("test: final stack"):
            logits = final.test.score_stack(stack.stack, final.test_columns)
    else:  # there is nothing to add to the text stack
        stack = text.stack
        logits = final.test_logits["text_stack"]
    correction = choose_correction(test_prior, inputs.train, test, final.graph)
    all_logits = final.test_logits | {"final_stack": logits}
    drift, likely_leaks = find_drift(final)
    if likely_leaks:
        warn(leak_warning(likely_leaks, "this run"))
    return Submission(test, final, stack, all_logits, correction, drift, likely_leaks)
