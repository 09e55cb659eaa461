"""The whole pipeline, top to bottom."""

from competition.kaggle.final_stack import final_inputs, score_text
from competition.kaggle.inputs import SAMPLE_NOTICE, Inputs, open_run, with_data
from competition.kaggle.options import Options
from competition.kaggle.prior import check_prior, choose_correction
from competition.kaggle.question_graph import QuestionGraph
from competition.report.tables import print_scores
from competition.runs.outcome import Outcome, Submission
from competition.runs.outputs import require_room, write_outputs
from competition.runtime.folders import sole_writer
from competition.runtime.services import Services
from competition.runtime.terminal import inform
from competition.training.stacks import fit_stack
from competition.training.text_model import train_text_model


def run_pipeline(options: Options) -> None:
    options = with_data(options)
    check_prior(options.test_prior)
    with sole_writer(options.out, wait=False), open_run(options) as (inputs, services):
        require_room(options.out, options.name, with_submission=inputs.test is not None)
        outcome = run_stages(inputs, options.test_prior, services)
        write_outputs(outcome, options.out, options.name, services)
    print_scores(outcome.scores)
    if outcome.submission:
        inform(outcome.submission.correction.reason)
    result = options.out / ("submission.csv" if outcome.submission else "model")
    inform(f"Wrote {result}. The details are in report.html beside it.")
    if inputs.is_sample:
        inform(SAMPLE_NOTICE)


def run_stages(inputs: Inputs, test_prior: str, services: Services) -> Outcome:
    train, test, recipe = inputs.train, inputs.test, inputs.recipe
    settings, stage = recipe.settings, services.stopwatch.stage

    text = train_text_model(train, recipe, services)
    if test is None:
        return Outcome(inputs, text, None)
    chunks, logits = score_text(test, text, settings.chunk_rows, services)

    with stage("graph"):
        weights = text.stack.out_of_fold, logits["text_stack"]
        graph = QuestionGraph(train, test, *weights) if settings.graph else None
    if graph or inputs.extra.train:
        with stage("final stack"):
            final = final_inputs(text, logits["text_stack"], inputs.extra, graph, services.cache)
            data = final.data
            stack = fit_stack(data, final.features, settings.final_stack, recipe.seed, services)
        with stage("test: final stack"):
            logits["final_stack"] = chunks.score_stack(
                "final_stack", stack.stack, final.test_columns
            )
    else:  # there is nothing to add to the text stack
        data, stack, logits["final_stack"] = text.inputs.data, text.stack, logits["text_stack"]

    correction = choose_correction(test_prior, train, test, graph)
    return Outcome(inputs, text, Submission(test, data, stack, logits, correction))
