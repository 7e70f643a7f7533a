"""The digest of a function's code, without comments or layout.

The syntax tree is the same on every Python, so it is preferred. It is trusted only if it compiles to the
bytecode that is running, since the file may have been edited after import. Otherwise the bytecode stands in.
"""

import __future__

import ast
import functools
import inspect
import linecache
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from types import CodeType

from ..native import digest_of

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_SPELLING_FIELDS = frozenset({"kind", "type_comment", "ctx", "is_lazy"})


def code_digest(code: CodeType) -> str:
    return _source(code, code.co_filename)[0]


def definition(code: CodeType) -> Definition | None:
    """The syntax tree of running code, if its source is at hand."""
    return _source(code, code.co_filename)[1]


def nested_code(code: CodeType) -> Iterator[CodeType]:
    return (constant for constant in code.co_consts if isinstance(constant, CodeType))


# Code objects from two files can be equal, though only one of the files can be read.
@functools.lru_cache(maxsize=4096)
def _source(code: CodeType, filename: str) -> tuple[str, Definition | None]:
    running = _bytecode(code)
    linecache.checkcache(filename)
    text = "".join(linecache.getlines(filename))
    candidates = _definitions(text, code.co_flags & __future__.annotations.compiler_flag).get(code.co_name, [])
    for compiled, node in sorted(candidates, key=lambda pair: abs(pair[0].co_firstlineno - code.co_firstlineno)):
        if _bytecode(compiled) == running:
            return digest_of("source", _outline(node)), node
    return digest_of("bytecode", sys.implementation.cache_tag, running), None


@functools.lru_cache(maxsize=16)
def _definitions(text: str, flags: int) -> dict[str, list[tuple[CodeType, Definition]]]:
    """Each function of a file, by name, as compiled code and as a tree."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The import has shown them already.
            tree = ast.parse(text)
            pending = [compile(tree, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    nodes: dict[tuple[str, int], list[Definition]] = defaultdict(list)
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            nodes["<lambda>", node.lineno].append(node)
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes[node.name, min(one.lineno for one in (node, *node.decorator_list))].append(node)
    found = defaultdict(list)
    while pending:
        code = pending.pop()
        pending.extend(nested_code(code))
        # Two lambdas on one line cannot be told apart.
        if len(matches := nodes[code.co_name, code.co_firstlineno]) == 1:
            found[code.co_name].append((code, matches[0]))
    return found


def _bytecode(value: object) -> object:
    """Code or one of its constants as plain JSON, without file names and line numbers."""
    if isinstance(value, CodeType):
        counts = [value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, value.co_flags]
        names = (value.co_name, value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
        return [counts, _bytecode((names, value.co_code, getattr(value, "co_exceptiontable", b""), value.co_consts))]
    if isinstance(value, tuple):
        return [_bytecode(member) for member in value]
    if isinstance(value, frozenset):
        return {"set": sorted(str(_bytecode(member)) for member in value)}
    return _literal(value)


def _literal(value: object) -> str:
    return hex(value) if type(value) is int else ascii(value)


def _outline(function: Definition) -> list[str]:
    """A function's parameter names and body as a flat list of tokens.

    Decorators, defaults and annotations are left out: the bytecode cannot vouch for them, so they are read
    from the live function.
    """
    given = function.args
    groups: list[Sequence[ast.arg | None]] = [
        given.posonlyargs,
        given.args,
        [given.vararg],
        given.kwonlyargs,
        [given.kwarg],
    ]
    tokens = [type(function).__name__, *(",".join(one.arg for one in group if one) for group in groups)]
    pending: list[object] = [_body(function)]
    while pending:
        item = pending.pop()
        if isinstance(item, ast.Constant):
            tokens.append("=" + _literal(item.value))
        elif isinstance(item, ast.AST):
            # Each Python adds fields, which are empty for older syntax.
            fields = {name: _field(item, name) for name in sorted(item._fields) if name not in _SPELLING_FIELDS}
            fields = {name: value for name, value in fields.items() if value is not None and value != []}
            tokens.append(f"{type(item).__name__}({','.join(fields)})")
            pending.extend(reversed(fields.values()))
        elif isinstance(item, list):
            tokens.append(f"[{len(item)}]")
            pending.extend(reversed(item))
        else:
            tokens.append(ascii(item))
    return tokens


def _field(node: ast.AST, name: str) -> object:
    if name == "body" and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        return _body(node)
    if isinstance(node, ast.JoinedStr):
        # Some versions of Python 3.12 leave empty strings between the pieces.
        return [piece for piece in node.values if not (isinstance(piece, ast.Constant) and piece.value == "")]
    return getattr(node, name, None)


def _body(node: Definition | ast.ClassDef) -> object:
    """A docstring can be a prompt, so it counts; its indentation is layout."""
    if isinstance(node, ast.Lambda) or (docstring := ast.get_docstring(node, clean=False)) is None:
        return node.body
    return [ast.Constant(inspect.cleandoc(docstring)), *node.body[1:]]
