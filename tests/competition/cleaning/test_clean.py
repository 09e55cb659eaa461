"""Wrapping goes, content stays, and details are noticed."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from competition.cleaning.clean import clean
from competition.cleaning.details import find_details
from competition.cleaning.language import is_english, looks_foreign, word_hashes
from competition.cleaning.sentences import copy_keys, without_shared_sentences

QUESTION = 'Where\'s the "first" office?'
FIRST, SECOND = np.array([0]), np.array([1])


def texts(*given):
    return pa.array(given, pa.large_string())


@pytest.mark.parametrize(
    "wrapped",
    [
        "Where’s the “ﬁrst”\u00a0ofﬁce?",
        "<div><p style='margin:0'>Where&#39;s the &quot;first&quot; <b>office</b>?</p></div>",
        "Hello,<br>{}<br>Thanks",
        "17. {}",
        "117. {}",
        "Q4: {}",
        "Hi there, {} Thanks in advance!",
        "Dear support team,\nI hope you are well. {}\n\nKind regards,\nLi Wei",
        "{} Any help would be much appreciated. Cheers, Jo",
    ],
)
def test_wrapping_is_removed(wrapped):
    assert clean(texts(wrapped.format(QUESTION))).to_pylist() == [QUESTION]


@pytest.mark.parametrize(
    "text",
    [
        "[Linux] The installer hangs",
        "Is <b>text</b> the same as <strong>text</strong>?",
        "<p>What does <span> do?</p>",
        "What does &nbsp; mean?",
        "08:30 is too early, can I come later?",
        "[2024-05-04 10:02] Is this slot free?",
        "[#5521] Where is my order?",
        "[Ticket #77] What is the status of my ticket?",
        "404. What does that mean?",
        "I am Brazilian. Do I need a visa?",
        "My name is Ann Lee. Can I change my name?",
        "Hey Siri, why is the alarm off?",
        "Translate this into Dutch. Thank you.",
        "I have a booking. Is it in the morning?",
        ">>> print(1)\nWhy is this slow?",
        "Support S3 access points",
        "Thanks.",
        "Any update on this?\nOn 4 May 2024, Al wrote:\n> Your parcel is lost.",
        "Is x² even?",
        "Hey Jude, who wrote it?",
        "How do I sort a list? - Python",
        "I am Jain, can I drink tea?",
        "[2025-12-24] Are you open?",
        "2024. What happened?",
        "Fwd: Lunch",
        "It is late. Please check the email.",
        "Can you take this?\nOn 4 May 2024, Al wrote:\n> I was charged twice.",
    ],
)
def test_what_only_looks_like_wrapping_stays(text):
    assert clean(texts(text)).to_pylist() == [text]


@pytest.mark.parametrize(
    "last_line", ["Can I get a new one?", "Order 5521", "NullPointerException"]
)
def test_what_follows_a_sign_off_stays_unless_it_is_a_name_alone(last_line):
    assert clean(texts(f"It failed.\nThanks\n{last_line}"))[0].as_py().endswith(last_line)


def test_a_mails_quoted_text_stays():
    mail = '<div>See below</div><div class="gmail_quote"><blockquote>It broke.</blockquote></div>'
    assert clean(texts(mail)).to_pylist() == ["See below\nIt broke."]


# Each frame has a place for a word that may be all that tells two questions apart.
FRAMES = [
    *("Hey {}, who wrote it?", "Dear {},\nis it open?", "Hi, I am {}. Can I vote?"),
    *("My name is {}. How is it said?", "{} here, how long does it take?", "[{}] Are you open?"),
    *("Is it open? - {}", "It fails.\n--\n{}", "Is it open?\nRegards,\nAnn\n{} office"),
    *("Yours?\nOn 4 May 2024, Al wrote:\n> {}", "See\n-----Original Message-----\n{}"),
    *("From: {}\nDate: today\nSubject: hi\nIs it open?", "[Ticket {}] Is it open?", "Re: {}"),
    *("It is slow. Sent from my {}", "It is late. Please check the {}.", "Thanks for the {}. Why?"),
    '<p>Why?</p><div class="gmail_quote"><blockquote type="cite">{}</blockquote></div>',
]
contents = st.sampled_from(
    ["Jude", "Joe", "Texas", "#4821", "#9377", "2025-12-24", "email", "week"]
)
empty_openings = st.sampled_from(["", "Hi, ", "Good morning. ", "3. ", "Dear team,\n"])
empty_closings = st.sampled_from(["", "\nThanks, Ann", "\nPlease help.", "\nRegards,\nBo Li"])


@pytest.mark.parametrize("frame", FRAMES)
@given(st.lists(st.tuples(empty_openings, contents, empty_closings), min_size=2, max_size=8))
def test_texts_that_differ_in_more_than_what_is_empty_are_never_copies(frame, parts):
    wrapped = [opening + frame.format(content) + closing for opening, content, closing in parts]
    content_of_key = {}
    for key, (_, content, _) in zip(copy_keys(clean(texts(*wrapped))), parts, strict=True):
        assert content_of_key.setdefault(key, content) == content


def test_pictures_and_links_keep_two_pages_apart():
    pages = texts(*(f"<p>Whose car is it? <img src='{name}.png'></p>" for name in "ab"))
    assert len(clean(pages).unique()) == 2


@given(st.lists(st.sampled_from([*"<>\n.?-[]1a", "<p>", "</p>", "Hi, ", "Thanks", " ", "é"])))
def test_cleaning_never_empties_a_text(parts):
    text = "".join(parts)
    assert bool(clean(texts(text))[0].as_py()) == bool(text.strip())


@pytest.mark.parametrize(
    ("one", "other", "differ"),
    [
        ("Where is parcel 771?", "Has parcel 772 shipped?", True),
        ("What is 8 - 2?", "What is 2 - 8?", True),
        ("Is -4 even?", "Is 4 even?", True),
        ("What does != do?", "What does !== do?", True),
        ("What does rm -r do?", "What does rm -R do?", True),
        ("What does ls do?", "What does ls -l do?", True),
        ("Should I learn C?", "Should I learn C#?", True),
        ("Why did she send 🎉?", "Why did she send 😢?", True),
        ("Where is seat A12?", "Where is seat C12?", True),
        ("[Linux] It hangs", "[Windows] It hangs", True),
        ("What does os.getcwd return?", "What does os.getpid return?", True),
        ("What does 你好 mean?", "What does 再见 mean?", True),
        ("订单123在哪里", "订单124到了吗", True),
        ("Как сменить пароль?", "Как изменить пароль?", False),
        ("What is !x?", "What is x?", True),
        ("Move to 2.0 for CVE-77", "Is v2.0 out?", False),
        ("Can I add two users?", "Is it possible to add 2 users?", False),
        ("Is 1,000 the limit?", "Is the limit 1000?", False),
        ("How does COVID-19 spread?", "How is COVID 19 passed on?", False),
        ("How does COVID-19 spread?", "How does the virus spread?", False),
        ("Is YouTube down?", "Is youtube down?", False),
        ("Is there a sign-up fee?", "Is there a fee - to sign up?", False),
    ],
)
def test_details(one, other, differ):
    assert find_details(texts(one, other)).differ(FIRST, SECOND).tolist() == [differ]


def test_copies_differ_only_in_what_cannot_matter():
    keys = copy_keys(texts("What is 5?", "what is  5", "What is 5!", "Use -d", "Use -D"))
    assert np.unique(keys, return_counts=True)[1].tolist().count(1) == 3
    assert keys[0] == keys[1]


@pytest.mark.parametrize(
    ("pair", "read"),
    [
        (["It is torn. Can I go?", "It is wet. Can I go?"], ["It is torn.", "It is wet."]),
        (["It is torn. I am sad.", "It is torn."], None),
        (["Slow ### Log\n_None_\nA wait.", "Gone ### Log\n_None_\nA gap."],
         ["Slow\nA wait.", "Gone\nA gap."]),
        (["Tea vs. coffee", "Tea vs. cocoa"], None),
        (["we came by car and " * 15 + end for end in ("it broke", "it ran")],
         ["and it broke", "and it ran"]),
    ],
)  # fmt: skip
def test_shared_sentences_go_only_where_each_text_has_its_own(pair, read):
    cut, first, second = without_shared_sentences(texts(*pair), FIRST, SECOND)
    assert cut.take(np.append(first, second)).to_pylist() == (read or pair)


def test_short_titles_are_told_apart_by_language():
    known = word_hashes("los angeles to las vegas bus cafe menu de la what does mean login".split())
    foreign = ["Desbloquear", "Konto sperren", "Mot de passe oublié", "ลืมรหัสผ่าน", "如何退款"]
    english = [
        "Los Angeles to Las Vegas bus",
        "Café menu",
        "What does 你好 mean?",
        "",
        "[JDK11] JavaDoc",
        "Klarna login",
        "Zoho Alipay login",
    ]
    assert looks_foreign(texts(*foreign, *english), known).tolist() == [True] * 5 + [False] * 7
    assert not is_english(texts("Bloquear tarjeta", "Cambiar contraseña", "Cancelar pedido"))
    assert is_english(texts("Password reset", "Cancel order", "Kubernetes pod restart"))
