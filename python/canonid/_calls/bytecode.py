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
_IN_PLACE_STORES = frozenset({"STORE_SUBSCR", "DELETE_SUBSCR", "STORE_ATTR", "DELETE_ATTR", "STORE_SLICE"})
_FILLERS = frozenset({"EXTENDED_ARG", "NOP", "PUSH_NULL"})
_FORMAT_ATTRIBUTES = re.compile(r"\{\s*\w*((?:\.\w+)+)")


class Import(NamedTuple):
    module: str
    level: int
    names: tuple[str, ...]


@dataclass
class Reads:
    globals: set[Chain] = field(default_factory=set)
    cells: set[Chain] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    """Every attribute name that is read, from any object."""
    imports: set[Import] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    """Environment variables that are read by a literal name."""
    assigned: set[str] = field(default_factory=set)
    """Globals and closure variables that are rebound."""
    stores_in_place: bool = False


@functools.lru_cache(maxsize=4096)
def reads_of(code: CodeType) -> Reads:
    reads = Reads()
    _scan(code, set(code.co_freevars), reads)
    return reads


def template_attributes(text: str) -> list[str]:
    """The attributes that a template such as `"{judge.RULES}"` would read."""
    return [name for dotted in _FORMAT_ATTRIBUTES.findall(text) for name in dotted[1:].split(".")]


def _scan(code: CodeType, outer_cells: set[str], reads: Reads) -> None:
    steps = [step for step in dis.get_instructions(code) if step.opname not in _FILLERS]
    for index, step in enumerate(steps):
        operation, name = step.opname, step.argval
        if operation in _GLOBAL_LOADS:
            reads.globals.add(_chain(steps, index))
        elif operation in _CELL_LOADS and name in outer_cells:
            reads.cells.add(_chain(steps, index))
        elif operation in _ATTRIBUTE_LOADS or operation == "IMPORT_FROM":
            reads.attributes.add(name)
        elif operation == "IMPORT_NAME":
            reads.imports.add(Import(name, steps[index - 2].argval, steps[index - 1].argval or ()))
        elif operation == "STORE_GLOBAL" or (operation == "STORE_DEREF" and name in outer_cells):
            reads.assigned.add(name)
        elif operation in _IN_PLACE_STORES:
            reads.stores_in_place = True
        elif operation == "LOAD_CONST" and isinstance(name, str):
            before = [earlier.argval for earlier in steps[max(index - 2, 0) : index]]
            if before[-1:] in (["environ"], ["getenv"]) or before == ["environ", "get"]:
                reads.variables.add(name)
            reads.attributes.update(template_attributes(name))
    for inner in nested_code(code):
        _scan(inner, outer_cells.intersection(inner.co_freevars), reads)


def _chain(steps: list[dis.Instruction], start: int) -> Chain:
    following = (steps[index] for index in range(start + 1, len(steps)))
    # In `(a if c else b).x` the attribute is a jump target, and both variables count whole.
    attributes = takewhile(lambda step: step.opname in _ATTRIBUTE_LOADS and not step.is_jump_target, following)
    return (steps[start].argval, *(step.argval for step in attributes))
