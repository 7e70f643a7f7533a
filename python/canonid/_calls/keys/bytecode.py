"""What a function reads from outside itself, found in its bytecode, which is always there and always current."""

import dis
import functools
import re
from dataclasses import dataclass, field
from itertools import takewhile
from types import CodeType
from typing import NamedTuple

from .source import nested_code

Chain = tuple[str, ...]
"""A variable and the attributes read from it: `config.judge.model`."""

_GLOBAL_LOADS = frozenset({"LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"})
_CELL_LOADS = frozenset({"LOAD_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"})
_ATTRIBUTE_LOADS = frozenset({"LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR"})
_FILLERS = frozenset({"EXTENDED_ARG", "NOP", "PUSH_NULL"})
_FORMAT_ATTRIBUTES = re.compile(r"\{\s*\w*((?:\.\w+)+)")


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]


@dataclass
class Uses:
    globals: set[Chain] = field(default_factory=set)
    cells: set[Chain] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    """Every attribute name that is read, from any object."""
    imports: set[Import] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    """Environment variables that are read by a literal name."""
    assigned: set[str] = field(default_factory=set)
    """Globals and closure variables that are rebound."""
    assigned_attributes: set[str] = field(default_factory=set)
    code: set[CodeType] = field(default_factory=set)
    strings: set[str] = field(default_factory=set)
    unnamed_variables: int = 0
    """How many uses of the environment have no literal name."""


@functools.lru_cache(maxsize=4096)
def uses_of(code: CodeType) -> Uses:
    uses = Uses()
    _scan(code, set(code.co_freevars), uses)
    return uses


def template_attributes(text: str) -> list[str]:
    """The attributes that a template such as `"{judge.RULES}"` would read."""
    return [name for dotted in _FORMAT_ATTRIBUTES.findall(text) for name in dotted[1:].split(".")]


def _scan(code: CodeType, outer_cells: set[str], uses: Uses) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    uses.code.add(code)
    for index, step in enumerate(steps):
        operation, name = step.opname, step.argval
        uses.unnamed_variables += operation in _GLOBAL_LOADS | _ATTRIBUTE_LOADS and name in ("environ", "getenv")
        if operation in _GLOBAL_LOADS:
            uses.globals.add(_chain(steps, index))
        elif operation in _CELL_LOADS and name in outer_cells:
            uses.cells.add(_chain(steps, index))
        elif operation in _ATTRIBUTE_LOADS or operation == "IMPORT_FROM":
            uses.attributes.add(name)
        elif operation == "IMPORT_NAME":
            uses.imports.add(Import(name, steps[index - 2].argval, steps[index - 1].argval or ()))
        elif operation == "STORE_GLOBAL" or (operation == "STORE_DEREF" and name in outer_cells):
            uses.assigned.add(name)
        elif operation == "STORE_ATTR":
            uses.assigned_attributes.add(name)
        elif operation == "LOAD_CONST" and isinstance(name, str):
            before = [earlier.argval for earlier in steps[max(index - 2, 0) : index]]
            if before[-1:] in (["environ"], ["getenv"]) or before == ["environ", "get"]:
                uses.variables.add(name)
                uses.unnamed_variables -= _ends_an_argument(steps[index + 1])
            uses.strings.add(name)
            uses.attributes.update(template_attributes(name))
    for inner in nested_code(code):
        _scan(inner, outer_cells.intersection(inner.co_freevars), uses)


def _ends_an_argument(step: dis.Instruction) -> bool:
    return step.opname.startswith(("CALL", "PRECALL", "LOAD_CONST", "BINARY_SUBSCR")) or step.argrepr == "[]"


def _chain(steps: list[dis.Instruction], start: int) -> Chain:
    following = (steps[index] for index in range(start + 1, len(steps)))
    # In `(a if c else b).x` the attribute is a jump target, and both variables count whole.
    attributes = takewhile(lambda step: step.opname in _ATTRIBUTE_LOADS and not step.is_jump_target, following)
    return (steps[start].argval, *(step.argval for step in attributes))
