"""Classes and functions as values: an edit to what they declare changes the digest."""

import sys

import pytest

from canonid import canonical_json, digest_of

HEADER = "import dataclasses, enum, typing\nfrom dataclasses import dataclass, field\nfrom typing import *\n"
FUTURE = "from __future__ import annotations\n"
MODELS = "import pydantic\nfrom pydantic import *\n"

# Each source defines X, and is run with 1 and with 2 in the place of @@.
EDITS = {
    "field name": "@dataclass\nclass X: f@@: int",
    "default": "@dataclass\nclass X: f: int = @@",
    "docstring": "@dataclass\nclass X: 'Take @@.'",
    "factory": "def f@@(): ...\n@dataclass\nclass X: f: int = field(default_factory=f@@)",
    "nested class": "@dataclass\nclass Y: f@@: int\n@dataclass\nclass X: y: list[Y] | None",
    "quoted reference": "@dataclass\nclass X: y: 'list[Y]'\n@dataclass\nclass Y: f@@: int",
    "recursive class": "@dataclass\nclass X:\n x: Optional['X']\n f@@: int",
    "base": "class Y: f@@: int\nclass X(Y): pass",
    "argument of a base": "T = TypeVar('T')\nclass Y(Generic[T]): f: T\nclass X(Y[Literal[@@]]): pass",
    "enum value": "class Y(enum.Enum): A = @@\nclass X(TypedDict): y: Y",
    "totality": "class X(TypedDict, total=@@ == 1): y: int",
    "named tuple": "class X(NamedTuple): y: int = @@",
    "bound": "X = TypeVar('X', bound=Literal[@@])",
    "parameter": "def X(a@@): ...",
    "keyword default": "def X(*, a=@@): ...",
    "parameter's class": "class Y: f@@: int\ndef X(y: Y): ...",
    "ParamSpec": "P = ParamSpec('P@@')\ndef X(*a: P.args): ...",
    "return type": "def X() -> Literal[@@]: ...",
    "description": MODELS + "class X(BaseModel): f: int = Field(description='@@')",
    "annotated constraint": MODELS + "class X(BaseModel): f: list[Annotated[str, Field(pattern='@@')]]",
    "parameter's constraint": MODELS + "def X(f: Annotated[int, Field(gt=@@)]): ...",
    "validator": MODELS + "class X(BaseModel):\n @model_validator(mode='after')\n def v@@(self): ...",
    "root model": MODELS + "class Y(BaseModel): f@@: int\nX = RootModel[Y]",
    "generic model": MODELS + "T = TypeVar('T')\nclass Y(BaseModel, Generic[T]): f@@: T\nX = Y[int]",
    "settings of a dataclass": MODELS + "@with_config(ConfigDict(title='@@'))\n@dataclass\nclass X: f: int",
}
if sys.version_info >= (3, 12):
    EDITS |= {
        "type statement": "type X = list[X] | Literal[@@]",
        "type parameter": "class X[T: Literal[@@]]: f: T",
    }
if sys.version_info >= (3, 14):
    EDITS |= {
        "later class": "def X(y: Y): ...\nclass Y: f@@: int",
        "later class of a field": "@dataclass\nclass X: y: list[Y]\nclass Y: f@@: int",
        "later class in a union": "@dataclass\nclass X: y: Y | None\nclass Y: f@@: int",
        "object beside a later class": "@dataclass\nclass X: y: X | Literal[@@]",
        "later class of a key": "class X(TypedDict): y: Y\nclass Y: f@@: int",
    }


@pytest.mark.parametrize("future", ["", FUTURE], ids=["evaluated", "as strings"])
@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_digest_and_a_move_does_not(load, source, future):
    if MODELS in source:
        pytest.importorskip("pydantic")

    def digest(number, gap=""):
        return digest_of(load(future + HEADER + gap + source.replace("@@", number)).X)

    assert digest("1") == digest("1", gap="\n\n") != digest("2")


def test_an_inherited_reference_is_looked_up_in_its_own_module(load):
    def digest(field):
        load(f"{FUTURE}{HEADER}class Step: {field}: int\nclass Base(TypedDict): step: Step", "library")
        return digest_of(load("import library\nclass X(library.Base): pass").X)

    assert digest("a") != digest("b")


def test_a_users_module_with_a_standard_name_is_not_a_library(load):
    def digest(field):
        module = load(f"__file__ = '/project/mailbox.py'\nclass X: {field}: int", "mailbox")
        return digest_of(module.X)

    assert digest("a") != digest("b")


def test_resolving_a_models_references_does_not_change_its_digest(load):
    pytest.importorskip("pydantic")
    fields = " a: list['Y']\n b: Optional['Y'] = Field(None, description='b')\n c: 'Y'"
    source = f"{HEADER}{MODELS}class X(BaseModel):\n{fields}\nclass Y(BaseModel): f: int"
    unresolved = digest_of(load(source).X)
    model = load(source).X
    assert model.model_rebuild()
    assert digest_of(model) == unresolved


def test_spellings_of_one_type_agree(load):
    spellings = load(HEADER + "X = [Optional[List[int]], Union[None, list[int]], list[int] | None]").X
    assert len(set(map(digest_of, spellings))) == 1


def test_indentation_of_a_docstring_does_not_count(load):
    first = digest_of(load("def X():\n '''a\n\n b\n '''").X)
    assert digest_of(load("def X():\n\t'''\n\ta\n\n\tb'''").X) == first


def test_a_generated_docstring_is_left_out(load):
    assert '"doc"' not in canonical_json(load(HEADER + "@dataclass\nclass X: f: int = 1").X)


def test_classes_that_all_mention_one_another_stay_small(load):
    fields = "".join(f" f{n}: 'C{n}'\n" for n in range(20))
    module = load("".join(f"class C{n}:\n{fields}" for n in range(20)))
    assert len(canonical_json(module.C0)) < 100_000
