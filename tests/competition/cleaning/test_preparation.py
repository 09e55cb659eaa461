import tomllib

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from competition import Index, Model, dedupe, run, train
from tests.support import TINY, sample_rows

ROWS = [tuple(row[1:]) for row in sample_rows()[1:]]
CONFIG = tomllib.loads(TINY.read_text()) | {"models": ["ngram"]}
FOOTER = (
    " This is the best way to get a good car for the money in the world."
    " We make it work all day and all night for people who want to learn more."
)
SUBJECTS = ["Why do cats purr?", "Why do cats purr so?", "Where is the moon?", "Who made cheese?"]
THAI = ["ลืมรหัสผ่าน", "บัตรหาย", "ขอคืนเงิน"]
questions = st.builds(
    "{}{}{}".format,
    st.sampled_from(["", "Hi, ", "2. ", "My car is old. "]),
    st.sampled_from([*SUBJECTS, "Where is car 1?", "Where is car 2?", "Where is car?", THAI[0]]),
    st.sampled_from(["", " Thanks, Al", " What can I do?", FOOTER]),
)


def test_two_empty_texts_are_no_duplicates(tiny_starter):
    assert tiny_starter.predict([("", ""), (" ", "\n"), ("\u200b", "")]).max() < 0.3
    assert tiny_starter.predict([("?", "?")])[0] > 0.5


def test_a_list_number_after_a_heading_mark_separates_no_copies(tiny_starter):
    texts = ["## Q3. Why do cats purr?", "#### 17) Why do cats purr?", "## 3 cats purr?"]
    assert dedupe(texts, threshold=0.9999)["group"].tolist() == [0, 0, 1]


@pytest.mark.parametrize("kind", ["starter", "trained"])
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(questions, min_size=2, max_size=12), st.sampled_from([0.1, 0.5, 0.9]))
@pytest.mark.slow
def test_dedupe_and_search_show_predicts_probabilities(tiny_starter, model, kind, texts, threshold):
    model, texts = tiny_starter if kind == "starter" else model, texts + SUBJECTS * 3
    dropped = dedupe(texts, model=model, threshold=threshold).query("~keep")
    expected = model.predict(zip(dropped["question"], dropped["match"], strict=True))
    assert dropped["probability"].to_numpy() == pytest.approx(expected, abs=1e-4)
    assert (expected >= threshold)[dropped["question"] != dropped["match"]].all()

    found = Index.build(texts, model=model).search(texts[:3])
    shown = [(query, one) for query, some in zip(texts, found, strict=False) for one in some]
    expected = model.predict([(query, one.question) for query, one in shown])
    assert [one.probability for _, one in shown] == pytest.approx(expected, abs=1e-4)


def test_no_group_holds_two_orders_at_any_threshold(tiny_starter):
    forms = ["Where is my car {}?", "Where is the car {}?"]
    texts = [form.format(number) for number in range(4) for form in forms] + ["Where is a car?"]
    rows = dedupe(texts, threshold=0.001)
    numbers = rows["question"].str.extract(r"(\d+)")[0]
    assert numbers.groupby(rows["group"]).nunique().max() == 1
    assert rows["keep"].sum() <= 5


def test_a_long_footer_changes_no_groups(tiny_starter):
    texts = [text for row in ROWS[:30] for text in row[:2] if ". " not in text]
    plain = dedupe(texts)["group"]
    assert plain.duplicated().any()
    wrapped = dedupe([f"Dear team,\nI hope you are well. {text}{FOOTER}" for text in texts])
    assert wrapped["group"].tolist() == plain.tolist()


def test_what_was_not_read_makes_no_duplicates(tiny_starter):
    long = "how do i learn the best way to get a good car " * 20
    assert tiny_starter.predict([(long + "cats", long + "cheese")])[0] < 0.5
    assert tiny_starter.predict([(long, f"Hi, {long}")])[0] > 0.99


def test_explain_names_the_rule_and_agrees_with_predict(tiny_starter):
    pair = "How do I get to room 1?", "How do I get to room 2?"
    explained = tiny_starter.explain(*pair)
    assert explained.probability == pytest.approx(tiny_starter.predict([pair])[0])
    assert [one.meaning for one in explained.contributions if one.feature == "rule"] == [
        "The two questions differ in a number, a sign or an identifier"
    ]


@pytest.mark.slow
def test_a_model_from_the_starter_keeps_its_guards_in_a_run_and_once_saved(tiny_starter):
    test = [(f"<p>Hi, {one}</p>", other + FOOTER) for one, other, _ in ROWS[:5]]
    test += [tuple(THAI[:2]), ("Where is car 1?", "Where is car 2?")]
    run(ROWS[:60], test, config=CONFIG, vectors="train", out="out")
    model, in_run = Model.load("out/model"), pd.read_parquet("out/test_predictions.parquet")
    assert model.predict(test) == pytest.approx(in_run["text_stack"].to_numpy(), abs=1e-4)
    assert (in_run["text_stack"][-2:] < 0.5).all()
    assert dedupe(SUBJECTS + THAI, model=model, threshold=0.05)["keep"][-3:].all()


def test_labels_overrule_a_rule_that_they_contradict(tiny_starter):
    rows = [(f"{one} 1", f"{other} 2", label) for one, other, label in ROWS[:60]]
    train(rows, config=CONFIG, vectors="train").save("model")
    pair = "Why do cats purr at 1?", "Why do cats purr at 2?"
    assert Model.load("model").predict([pair])[0] > 0.5 > tiny_starter.predict([pair])[0]


def test_a_query_never_raises_for_its_language(tiny_starter):
    index = Index.build(SUBJECTS)
    # Each shares a word with a question, so that it has a match to score.
    word = SUBJECTS[0].split()[-1]
    found = index.search([f"¿Cómo puedo cambiar mi contraseña de {word}", f"{THAI[0]} {word}"])
    assert [max(one.probability for one in some) < 0.5 for some in found] == [True, True]
