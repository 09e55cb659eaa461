"""HTML that a mail program or a web form put around a question."""

import html
import re
from collections import Counter

from selectolax.lexbor import LexborHTMLParser

_DOCUMENT = re.compile(
    r"<(!doctype|html|head|meta|style|body|div|p|span|font|table|ul|ol|li|h[1-6])[\s>]", re.I
)
_ONE_ELEMENT = re.compile(r"<(b|i|u|em|strong)>[^<> ]*+ [^<>]*+</\1>", re.I)
_TAG = re.compile(r"<(/?)([a-z][\w:]{0,20})(?:\s[^<>]{0,2000})?/?>", re.I)
_NEED_NO_END_TAG = {"br", "hr", "img", "meta", "link", "p", "li", "td", "tr", "body", "html"}
_BLOCKS = "p, div, br, hr, li, tr, td, th, pre, blockquote, h1, h2, h3, h4, h5, h6"
_UNSEEN = "head, style"
# A tag or an entity with a space on each side may be what the question is about.
_LINE_BREAK = re.compile(r"(?<=[.,!?>])\s?<br ?/?>|(?<=\w)<br ?/?>", re.I)
_ENTITY = re.compile(r"(?<=\w)&#?\w{2,8};|&#?\w{2,8};(?=\w)")
MOST_TAGS = 5000  # the parser's time grows with the square of their depth


def without_markup(text: str) -> str:
    """Return what a reader of the page would see. Tags inside a plain text stay."""
    if not _is_document(text):
        text = _LINE_BREAK.sub("\n", text)
        return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    page = LexborHTMLParser(text)
    for node in page.css(_UNSEEN)[::-1]:
        node.decompose()
    for node in page.css(_BLOCKS):
        node.insert_before("\n")
        node.insert_after("\n")
    for node in page.css("sup"):
        node.insert_before("^")
    for node in page.css("input[value]"):
        node.insert_after(f" {node.attributes['value'] or ''} ")
    # Two questions may differ only in the picture or the link that they ask about.
    for node in page.css("img[src], a[href]"):
        address = (node.attributes.get("src") or node.attributes.get("href") or "").rstrip("/")
        if address.removeprefix("mailto:") not in node.text():
            node.insert_after(f" {address} ")
    return page.text()


def _is_document(text: str) -> bool:
    """It opens with a block, and closes its tags. One left open is being asked about."""
    if not (_DOCUMENT.match(text) or _ONE_ELEMENT.fullmatch(text)) or text.count("<") > MOST_TAGS:
        return False
    tags = [(slash, name.lower()) for slash, name in _TAG.findall(text)]
    opened = Counter(name for slash, name in tags if not slash)
    closed = Counter(name for slash, name in tags if slash)
    return bool(closed) and text.endswith(">") and set(opened - closed) <= _NEED_NO_END_TAG
