"""The whole pipeline, top to bottom."""

from competition.inputs import RunInputs, open_run
from competition.kaggle import extra_checks
from competition.kaggle.drift import find_drift
from competition.kaggle.final_stack import FinalColumns, join_columns
from competition.kaggle.prior import check_prior, choose_correction
from competition.kaggle.question_graph import build_graph
from competition.kaggle.score_test import score_test_pairs
from competition.models.evaluation.metrics import probability
from competition.options import Options
from competition.outputs.audit import contradictions, warn_of_contradictions
from competition.outputs.outcome import Outcome, Submission
from competition.outputs.room import claim_folder, require_room
from competition.outputs.writing import write_outputs
from competition.reading.groups import DrawnPairs
from competition.reading.pairs import PairTable
from competition.runtime.compute import Compute
from competition.runtime.log import warn
from competition.training.stacks import fit_stack
from competition.training.text_model import TextModel, train_text_model


def run_pipeline(options: Options) -> Outcome:
    """Read the inputs, run every stage, and write the submission and the other outputs."""
    check_prior(options.test_prior)
    with claim_folder(options.out), open_run(options) as (inputs, compute):
        require_room(inputs)
        outcome = run_stages(inputs, compute)
        write_outputs(outcome, compute)
    return outcome


def run_stages(inputs: RunInputs, compute: Compute) -> Outcome:
    # Audit the labels.
    contradicting = contradictions(inputs.train)
    warn_of_contradictions(contradicting)

    # Compute the features, cross-validate the base models, and stack them.
    text = train_text_model(inputs.train, inputs.train_only, inputs.recipe, compute)

    # With test pairs, go on to a submission.
    submission = make_submission(inputs, inputs.test, text, compute) if inputs.test else None

    # With questions in groups, also learn how to search them.
    search_profile = inputs.recipe.search_profile
    if isinstance(inputs.train, DrawnPairs):
        from competition.groups.learning import learn_search  # only groups need search

        with compute.stage("search"):
            search_profile = learn_search(inputs.train, text, inputs.recipe, compute)

    # Say if the scores should not be trusted.
    outcome = Outcome(inputs, text, search_profile, submission, contradicting)
    for warning in outcome.warnings:
        warn(warning)
    return outcome


def make_submission(
    inputs: RunInputs, test: PairTable, text: TextModel, compute: Compute
) -> Submission:
    settings = inputs.recipe.settings
    columns = final_columns(inputs, test, text, compute)
    scores, graph = columns.test, columns.graph

    # Stack again, if that has added anything, and score the test pairs with the final stack.
    stack, logits = text.stack, scores.logits["text_stack"]
    if graph or inputs.extra.train:
        with compute.stage("final stack"):
            stack = fit_stack(columns.stack_data, settings.final_stack, inputs.recipe.seed, compute)
        with compute.stage("test: final stack"):
            logits = scores.chunked.score_stack(stack.stack, columns.test_columns)

    # Correct for the test set's rate of duplicates.
    correction = choose_correction(inputs.options.test_prior, inputs.train, test, graph)

    # The submitted probability is the sigmoid of the logit and that correction.
    return Submission(
        test,
        columns,
        stack,
        scores.logits | {"final_stack": logits},
        correction,
        probabilities=probability(logits + correction.shifts),
        drift=find_drift(columns),
        in_sample=extra_checks.columns_in_sample(inputs, columns, text, compute),
    )


def final_columns(
    inputs: RunInputs, test: PairTable, text: TextModel, compute: Compute
) -> FinalColumns:
    # Score the test pairs with the base models and the text stack.
    scores = score_test_pairs(test, text, inputs.recipe.settings.chunk_rows, compute)
    extra_checks.require_sound_columns(inputs, text, scores)

    # Build the graph of all training and test pairs, and add its columns and the user's.
    graph = build_graph(inputs, text, scores, compute)
    return join_columns(inputs, text, scores, graph, compute)
