"""Greetings, thanks and pleas for help. Each is a fixed phrase, which says nothing of its own."""

import re

_ADDRESSEE = (
    r"there|all|every(one|body)|guys|folks|again|sirs?|madam|sir ?(or|/) ?madam"
    r"|(customer |tech )?(support|service|care|help ?desk)( team)?|team"
)
_HELLO = r"hi|hiya|hello|hey|dear|greetings|good (morning|afternoon|evening|day)"
_GREETING = re.compile(
    rf"(({_HELLO})(,? ({_ADDRESSEE}))?|to whom it may concern)([,.!]+(\s|$)| - |\n|$)"
    r"|(hi|hello|hey) (?=(i|my|how|what|why|when|where|can|could|do)\b)",
    re.I,
)

_THANKS = (
    r"((many )?thanks|thank you|thx|cheers)( a lot| (so|very) much)?( again)?( in advance)?"
    r"( for (your|any|the) (help|time|assistance|support|patience|attention))?"
)
_PLEA = (
    r"((please|pls|kindly),? )?(help( me)?|advise|assist|let me know)(,? (please|pls))?"
    r"|(please,? )?(can|could) (you|someone|anyone|somebody|anybody)( please)?"
    r" (help( me)?( out| with this)?|advise|assist)(,? please)?"
    r"|(any|your) (help|advice|assistance) (is|would be|will be)"
    r"( much| greatly| really)? appreciated"
    r"|i('d| would)?( really)? appreciate (it|(any|your|some) (help|advice))|much appreciated"
    r"|any (ideas?|suggestions|advice)"
)
_PLEASANTRY = (
    r"(i )?hope (you('re| are)( doing)? well|this (e-?mail|message) finds you well|you can help)"
    r"|(i look|i am looking|i'm looking|looking) forward to"
    r" (hearing from you|your (reply|response))"
    r"|(i have )?(a |a quick |quick )question|sorry to (bother|trouble) you"
    r"|have a (good|great|nice|lovely) (day|week|weekend)"
)
_COURTESY = re.compile(rf"({_THANKS}|{_PLEA}|{_PLEASANTRY})[.,!?]*", re.I)

_CLOSING = (
    rf"(?i:{_THANKS}|((kind|best|warm|many) )?regards|(best|warm) wishes|all the best"
    r"|(yours )?(sincerely|faithfully)|yours truly|(best|yours)(?=,))"
)
_NAME_PART = r"(Mc|Mac|O')?[A-ZÀ-Þ][a-zß-ÿ]{1,20}"
_NAME = rf"{_NAME_PART}([- ]{_NAME_PART}){{0,2}}( [A-Z])?"
_SIGN_OFF = re.compile(
    rf"(^|(?<=[.?!,)]) |\n){_CLOSING}([,!]*[ -]+{_NAME}|[,.!]*\n(- ?)?{_NAME})?[,.!]*$"
)
SIGN_OFF_CHARACTERS = 200  # a sign-off is looked for this near to the end

# In "Translate this. Thank you.", the courtesy is the subject, unless the text quotes another.
_ABOUT_WORDING = re.compile(
    r"\b(translat|paraphras|rephras|rewrit|classif|sentiment|proofread|sentence|phrase|greeting"
    r"|polite|formal|grammar|spell|(you|to|i) say\b|(reply|respond) to\b)",
    re.I,
)
_SENTENCE_END = re.compile(r"((?<=[.?!]) |\n)")


def without_courtesies(text: str) -> str:
    if _ABOUT_WORDING.search(text) and '"' not in text:
        return text
    if sign_off := _SIGN_OFF.search(text, max(len(text) - SIGN_OFF_CHARACTERS, 0)):
        text = text[: sign_off.start()].rstrip(",")
    if greeting := _GREETING.match(text):
        text = text[greeting.end() :]
    clause, comma, rest = text.partition(", ")
    if comma and _COURTESY.fullmatch(clause):
        text = rest

    parts = _SENTENCE_END.split(text)
    sentences = parts[::2]
    gaps = [*parts[1::2], ""]
    return "".join(
        sentence + gap
        for sentence, gap in zip(sentences, gaps, strict=True)
        if not _COURTESY.fullmatch(sentence)
    )
