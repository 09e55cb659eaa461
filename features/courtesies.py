"""Greetings, thanks and signatures, known by what they say and never by how often they occur."""

import re

_NAME = r"[A-ZÀ-Þ][a-zß-ÿ]{0,20}\.?([-' ]?[A-ZÀ-Þ][a-zß-ÿ]{1,20}){0,2}"
_ADDRESSEE = (
    r"(?i:there|all|every(one|body)|guys|folks|again|sirs?|madam|sir ?(or|/) ?madam"
    r"|(customer |tech )?(support|service|care|help ?desk)( team)?|team)"
    rf"|(?!World|Siri|Google|Alexa|Kitty){_NAME}( team| support)?"
)
_HELLO = r"(?i:hi|hiya|hello|hey|dear|greetings|good (morning|afternoon|evening|day))"
_GREETING = re.compile(
    rf"({_HELLO}(,? ({_ADDRESSEE}))?|(?i:to whom it may concern))([,.!]+(\s|$)| - |\n|$)"
    r"|(?i:hi|hello|hey) (?=(?i:i|my|how|what|why|when|where|can|could|do)\b)"
)
_INTRODUCTION = re.compile(
    rf"((?i:my name is|i am|i'm|this is) (?P<name>{_NAME})|(?P<here>{_NAME}) here)"
    r"([,.!]\s|\n| and )"
)
# "I am Canadian" and "I am Locked Out" state the problem.
_NO_NAME = re.compile(
    r"(ian|ican|ean|ish|ese|ed|ing|ist|ive|ic|ent|ant|less|ible|able|[aeilq]ni|[lqh]i)\b"
    r"|\b(Dutch|French|Czech|German|Greek|Swiss|Thai|Welsh|Kenyan|Cuban|Moroccan|Muslim|Hindu|Sikh"
    r"|Vegan|Deaf|Blind|New|Out|Not|Gold|Pro|Premium|Member|User|Customer|Admin|Type|Same|Stuck"
    r"|Error|Problem|Issue|Windows|Linux|Mac|Android|Abroad|Single|Male|Female|Overdrawn|Help)\b"
)
_THANKS = r"(?i:(many )?thanks|thank you|thx|cheers)( (?i:in advance|again|a lot|(so|very) much))?"
_CLOSING = (
    rf"({_THANKS}|(?i:((kind|best|warm|many) )?(regards|wishes)|(yours )?(sincerely|faithfully)"
    r"|yours truly|all the best|(best|yours)(?=,)))"
)
_SIGN_OFF = re.compile(
    rf"(^|(?<=[.?!,)]) |\n)(?P<closing>{_CLOSING}[,.!]*([ -]+{_NAME})?[.!]*|(?:--?|~) ?{_NAME}|--)"
    r"(?P<signature>(\n.{1,80}){0,6})$"
)
# A line of a signature is a name, a title or an address. It is no sentence and no order number.
_SIGNATURE_LINE = re.compile(
    r"(?!P\.?S\b|Order|Error|Invoice)(?>([A-Z\d+(|&-]\S*+|\S*?[@.]\w\S*+|of|and|at)( |$))+(?<!\?)"
)
_SENT_FROM = re.compile(r"(?<=[\s.?!])(Sent from my [\w ]{1,30}|Get Outlook for \w+)\.?$")

# A sentence is a courtesy if it has one of these phrases, and no word outside the list below.
_COURTESY = re.compile(
    r"\b(thank|appreciat|grateful|help|advi[sc]e|assist|hope|look(ing)? forward|sorry|apolog"
    r"|(a|quick) (question|query)|ideas?\b|suggestions|let me know|have a \w+ (day|week)"
    r"|how are you|urgent|please (reply|respond|get back|fix|look|check|sort))"
)
_COURTEOUS_WORDS = frozenset(
    """
    a about advance advice advise again all am an and any anybody anyone apologies appreciate
    appreciated are as asap ask assist assistance attention back be bother bothering can check
    could day do doing email finds fix for forward from get give good got grateful great greatly
    have having hear hearing help hope how i i'd i'm i've idea ideas if in into is issue it just
    kind kindly know let look looking lot lovely many matter me message much need nice on out
    patience please pls possible query question quick really reply respond response so some
    somebody someone soon sorry sort suggestions support taking thank thanks that the this time to
    today trouble urgent urgently us very we week weekend welcome well will with would you you're
    your
    """.split()
)
# These add no question of their own, as in "Yes please" or "Any update on this?" above a quote.
_EMPTY_WORDS = _COURTEOUS_WORDS | frozenset(
    """
    above afternoon below cheers dear does evening following fyi happening hello here hey hi issue
    mean means morning news no now ok okay or problem re regards same see should status still sure
    team there thoughts up update updates what why yes
    """.split()
)
# In "Translate this. Good morning!", the greeting is the subject. A text that quotes its
# subject is clear without this care.
_ABOUT_WORDING = re.compile(
    r"\b(translat|paraphras|rephras|rewrit|classif|sentiment|proofread|sentence|phrase|greeting"
    r"|polite|formal|grammar|spell|(you|to|i) say\b|(reply|respond) to\b)",
    re.I,
)
_SENTENCE_END = re.compile(r"((?<=[.?!]) |\n)")
_WORD = re.compile(r"[\w']+|[^\w\s.,!?'-]")
SIGN_OFF_CHARACTERS = 600  # a sign-off is looked for this near to the end


def says_nothing(text: str) -> bool:
    return _EMPTY_WORDS.issuperset(_WORD.findall(text.lower()))


def without_courtesies(text: str) -> str:
    if _ABOUT_WORDING.search(text) and '"' not in text:
        return text
    text = _without_sign_off(_SENT_FROM.sub("", text).strip())
    parts = _SENTENCE_END.split(_without_opening(text))
    sentences = zip(parts[::2], [*parts[1::2], ""], strict=True)
    return "".join(sentence + gap for sentence, gap in sentences if not _is_courtesy(sentence))


def _without_opening(text: str) -> str:
    rest = text
    if greeting := _GREETING.match(rest):
        rest = rest[greeting.end() :]
    introduction = _INTRODUCTION.match(rest)
    if introduction and "name" not in rest[introduction.end() :].lower():
        is_surely_a_name = introduction[0].lower().startswith("my name")
        if is_surely_a_name or not _NO_NAME.search(introduction["name"] or introduction["here"]):
            rest = rest[introduction.end() :]
    clause, comma, after = rest.partition(", ")
    return after if comma and _is_courtesy(clause) else rest


def _without_sign_off(text: str) -> str:
    found = _SIGN_OFF.search(text, max(len(text) - SIGN_OFF_CHARACTERS, 0))
    while found:
        lines = found["signature"].split("\n")[1:]
        # After a dash, a capitalised word may be a product, as in "It crashes. - Android".
        is_doubtful = found["closing"][0] in "-~" and _NO_NAME.search(found["closing"])
        if not is_doubtful and all(map(_SIGNATURE_LINE.fullmatch, lines)):
            return text[: found.start()].rstrip(",")
        found = _SIGN_OFF.search(text, found.end("closing"))
    return text


def _is_courtesy(sentence: str) -> bool:
    lower = sentence.lower()
    if _COURTESY.search(lower) and _COURTEOUS_WORDS.issuperset(_WORD.findall(lower)):
        return True
    return bool(_GREETING.fullmatch(sentence) or _SIGN_OFF.fullmatch(sentence))
