"""Values whose names do not tell them apart, and tables."""

# ruff: noqa: E501

import gc
import sys

import pytest

from canonid import digest_of

HEADER = "import dataclasses, functools\nfrom typing import *\nfrom pydantic import *\n"
# Each source defines make(n), for 0 and 1.
PAIRS = {
    "base": "class A: n = 0\nclass B: n = 1\ndef make(n):\n class R([A, B][n]): pass\n r = R()\n r.a = 1\n return r",
    "exception's base": "def make(n):\n class E([KeyError, ValueError][n]): pass\n return E('a')",
    "method's closure": "def make(n):\n @dataclasses.dataclass\n class C:\n  def m(self): return n\n return C()",
    "method's default": "def make(n):\n @dataclasses.dataclass\n class C:\n  def m(self, n=n): pass\n return C()",
    "property's closure": "def make(n):\n class C:\n  @property\n  def m(self): return n, C\n return C",
    "decorated method": "def make(n):\n class C:\n  @staticmethod\n  @functools.cache\n  def m(): return n\n return C",
    "closure that leads back": "def make(n):\n def g(): return n, g\n class C:\n  def m(self): return g\n return C",
    "schema hook": "def make(n):\n class M(BaseModel): a: str = Field(json_schema_extra=lambda s: s.update(enum=[n]))\n return M",
    "union": "def make(n): return create_model('M', a=[int | float, float | int][n])",
    "computed field": "def make(n):\n class M(BaseModel):\n  @computed_field(alias='ab'[n])\n  def c(self) -> int: pass\n return M",
    "serializer": "def make(n):\n class M(BaseModel):\n  a: int\n  @field_serializer('a', when_used=['always', 'json'][n])\n  def s(self, a): pass\n return M",
}


@pytest.mark.parametrize("source", PAIRS.values(), ids=PAIRS)
def test_what_one_factory_makes_is_told_apart(load, source):
    pytest.importorskip("pydantic")
    make = load(HEADER + source).make
    assert digest_of(make(0)) == digest_of(make(0)) != digest_of(make(1))


def test_none_may_stand_anywhere_in_a_fields_union(load):
    pytest.importorskip("pydantic")
    module = load(HEADER + "X = [create_model('M', a=one) for one in (int | None, None | int)]")
    assert digest_of(module.X[0]) == digest_of(module.X[1])


@pytest.mark.parametrize("annotation", ["list[Y]", "Y | None", "Annotated[Y, Field(description='a')]"])
def test_a_model_has_one_digest_before_and_after_its_first_use(load, annotation):
    pytest.importorskip("pydantic")
    source = f"{HEADER}class X(BaseModel): a: {annotation!r}\nclass Y(BaseModel): b: int"
    before, used = digest_of(load(source).X), load(source).X
    used.model_json_schema()
    assert digest_of(used) == before


@pytest.mark.skipif(not hasattr(sys, "_clear_type_cache"), reason="the function is gone")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_class_does_not_inherit_a_dead_ones_plan():
    digests = set()
    for number in range(50):
        sys._clear_type_cache()
        digests.add(digest_of(type("C", (), {"__slots__": ("a",), f"n{number}": 1})()))
        gc.collect(1)
    assert len(digests) == 50


# The members of a row are equal, and each row differs from every other.
TABLES = [
    ["pd.DataFrame({'a': [1, 2], 'b': [3, 4]})", "pd.DataFrame({'a': [1, 2]}, index=[0, 1]).assign(b=[3, 4])"],
    ["pd.DataFrame({'a': [1, 2], 'b': [3, 5]})"],
    ["pd.DataFrame({'b': [3, 4], 'a': [1, 2]})"],
    ["pd.DataFrame({'a': [1, 2], 'b': [3, 4]}, index=[1, 0])"],
    ["pd.DataFrame({'a': [1, 2], 'b': [3, 4]}, dtype='int32')"],
    ["pd.DataFrame({'a': [1, 2], 'b': [3, 4]}, dtype='Int64')"],
    ["pd.Series([float('nan')])", "-pd.Series([float('nan')])"],
    ["pd.Series([float('nan')], dtype=object)"],
    ["pd.Series([None], dtype=object)"],
    ["pd.Series(['a', None], dtype='string[python]')", "pd.Series(['a', None], dtype='string[pyarrow]')"],
    ["pd.Series(['a'], dtype=pd.CategoricalDtype(['a', 'b']))"],
    ["pd.Series(['a'], dtype=pd.CategoricalDtype(['b', 'a']))"],
    ["pd.Timestamp(1)", "pd.Timestamp('1970-01-01 00:00:00.000000001')"],
    ["pd.Timestamp(2)"],
    ["pd.Timestamp(1, tz='UTC')"],
    ["pd.Timestamp(1, tz='Europe/Paris')"],
    ["pl.DataFrame({'a': ['x', None]})", "pl.concat([pl.DataFrame({'a': ['z', 'x']})[1:], pl.DataFrame({'a': [None]}, {'a': pl.String})], rechunk=False)"],
    ["pl.DataFrame({'b': ['x', None]})"],
    ["pl.Series('a', [1.0, float('nan')])"],
    ["pl.Series('a', [1.0, None])"],
    ["pl.Series('a', [1.0, None], pl.Float32)"],
    ["pa.table({'a': [1, 2]})", "pa.table({'a': pa.chunked_array([[0, 1], [2]])}).slice(1)"],
    ["pa.table({'a': pa.array([1, 2], 'int8')})"],
    ["pa.table({'__index_level_0__': [1]})"],
    ["pa.table({'__index_level_0__': [2]})"],
    ["pa.array([1, 2])"],
    ["pa.chunked_array([[1], [2]])", "pa.chunked_array([[1, 2]])"],
]  # fmt: skip


def test_a_table_counts_by_names_types_index_and_cells():
    libraries = dict(zip(["pd", "pl", "pa"], map(pytest.importorskip, ["pandas", "polars", "pyarrow"]), strict=True))
    digests = [{digest_of(eval(source, libraries)) for source in equal} for equal in TABLES]
    assert [equal for equal, found in zip(TABLES, digests, strict=True) if len(found) > 1] == []
    assert len(set().union(*digests)) == len(TABLES)


def test_a_subclass_of_a_frame_is_refused_since_its_code_would_run():
    frame = type("Mine", (pytest.importorskip("pandas").DataFrame,), {})({"a": [1]})
    with pytest.raises(TypeError):
        digest_of(frame)
