"""Digests of our own code, so that an edit redoes the stages that it affects and no others."""

import ast
import threading
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import resolve_name

from competition.runtime.digests import digest
from competition.runtime.imported import PACKAGE, imported_source, source_file

# Editing these keeps the cache. They move results about, or choose values that keys hold anyway.
NOT_DIGESTED = (
    "competition.runtime",
    "competition.errors",
    "competition.settings",
    "competition.training.recipe",
    "competition.models.registry",
)
# Before Python 3.11.8, two threads in `ast.parse` can raise SystemError (CPython issue 106905).
_parsing = threading.Lock()

ReadSource = Callable[[str], bytes]


def version_digest() -> str:
    """Digest the whole program."""
    return _digest_modules(f"{PACKAGE}.cli", (), imported_source)


def code_digest(module: str, read: ReadSource = imported_source) -> str:
    """Digest a module and all that it imports of ours, less comments and docstrings."""
    return _digest_modules(module, NOT_DIGESTED, read)


def _digest_modules(root: str, skipped: tuple[str, ...], read: ReadSource) -> str:
    digests: dict[str, str] = {}
    waiting = [root]
    prefixes = tuple(f"{package}." for package in skipped)
    while waiting:
        name = waiting.pop()
        if name not in digests:
            digests[name], imports = _analyse(name, read(name))
            waiting += [module for module in imports if not f"{module}.".startswith(prefixes)]
    return digest(sorted(digests.items()))


@cache
def _analyse(module: str, source: bytes) -> tuple[str, list[str]]:
    """Return a digest of what the source does, and the modules of ours that it imports."""
    with _parsing:
        tree = ast.parse(source)
    for node in ast.walk(tree):
        can_have_docstring = isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        if can_have_docstring and ast.get_docstring(node) is not None:  # type: ignore[arg-type]
            del node.body[0]  # type: ignore[attr-defined]
    is_package = str(source_file(module)).endswith("__init__.py")
    package = module if is_package else module.rpartition(".")[0]
    return digest(ast.unparse(tree)), list(filter(source_file, _imports(tree, package)))


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (one.name for one in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            for name in (f"{module}.{one.name}" for one in node.names):
                yield name if source_file(name) else module
