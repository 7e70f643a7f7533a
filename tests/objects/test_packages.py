"""pydantic, attrs, msgspec, numpy and the SDKs."""

import functools
import random
from hashlib import sha256

import pytest

from canonid import canonical_json, digest_of, explain, register

np = pytest.importorskip("numpy")
pydantic = pytest.importorskip("pydantic")


class Open(pydantic.BaseModel, extra="allow"):
    x: int = 0
    hidden: int = pydantic.Field(0, exclude=True)
    _note: int = 0

    @functools.cached_property
    def square(self):
        return self.x**2


def test_all_of_a_model_counts():
    noted = Open()
    noted._note = 1
    models = [Open(), Open(x=0), Open(x=1), Open(hidden=1), Open(more=1), Open(more=2), noted]
    assert len(set(map(digest_of, models))) == len(models)


def test_a_cached_property_of_a_model_does_not_count():
    model = Open(x=3)
    assert model.square == 9
    assert digest_of(model) == digest_of(Open(x=3))


@pytest.mark.filterwarnings("ignore:Field name")
def test_a_field_named_like_a_cached_property_counts():
    class Child(Open):
        square: int = 0

    assert digest_of(Child(square=1)) != digest_of(Child(square=2))


@pytest.mark.parametrize("seed", range(20))
def test_the_fast_path_for_models_agrees_with_the_general_one(seed):
    rng = random.Random(seed)
    stems = ["a", "a_", "A", "b9", "long" * 12] + ["é", "a b", 'a"'] * (seed % 4 == 0)
    names = {rng.choice(stems) + rng.choice(["", str(n)]) for n in range(rng.choice([1, 4, 12, 60]))}
    cls = pydantic.create_model("Wide", **dict.fromkeys(names, (int, 0)))
    models = [cls(**dict.fromkeys(rng.sample(sorted(names), count), 1)) for count in range(len(names) + 1)]
    models[-1].model_fields_set.pop()
    fast = canonical_json(models)
    register(cls, ignore=["no such field"])
    assert canonical_json(models) == fast


def test_secrets_count_but_never_show():
    first, second = pydantic.SecretStr("open sesame"), pydantic.SecretStr("close sesame")
    shown = canonical_json(first) + str(explain(first, second, show_values=True))
    assert digest_of(first) != digest_of(second)
    for spelling in ["sesame", digest_of("open sesame"), sha256(b"open sesame").hexdigest()]:
        assert spelling not in shown


def test_a_long_secret_is_hashed_once():
    assert digest_of([pydantic.SecretStr("s" * 10**7)] * 10**4)


def test_a_sentinels_subclass_keeps_its_state():
    openai = pytest.importorskip("openai")

    class Reason(openai.NotGiven):
        def __init__(self, why):
            self.why = why

    assert len({digest_of(value) for value in [openai.NOT_GIVEN, openai.omit, None, Reason(1), Reason(2)]}) == 5


def test_cached_hashes_do_not_count():
    attrs, msgspec = pytest.importorskip("attrs"), pytest.importorskip("msgspec")
    for cls in [
        attrs.make_class("A", ["x"], frozen=True, unsafe_hash=True, cache_hash=True),
        msgspec.defstruct("S", ["x"], frozen=True, cache_hash=True),
    ]:
        used = cls("a")
        hash(used)
        assert digest_of(used) == digest_of(cls("a")) != digest_of(cls("b"))


def spelling(content):
    return content.hex() if len(content) <= 64 else sha256(content).hexdigest()


@pytest.mark.parametrize("seed", range(40))
def test_any_view_equals_its_copy(seed):
    rng = random.Random(seed)
    shape = [rng.randint(1, 40) for _ in range(rng.randint(1, 3))]
    array = np.random.default_rng(seed).integers(99, size=shape).astype(rng.choice(["u1", ">i2", "f4", "c16", "U3"]))
    view = array[tuple(slice(None, None, rng.choice([1, 1, -1, 2, -3])) for _ in shape)]
    view = view.transpose(rng.sample(range(len(shape)), len(shape)))
    assert canonical_json(view) == canonical_json(view.copy())
    assert spelling(view.tobytes()) in canonical_json(view)


VIEWS = {
    "transposed": lambda flat: flat.reshape(1201, -1).T,
    "three long rows": lambda flat: flat.reshape(-1, 3).T,
    "three columns": lambda flat: flat.reshape(3, -1).T,
    "Fortran order": lambda flat: flat.reshape(1201, 7, 3, -1).T,
    "backwards": lambda flat: flat.reshape(1201, 21, -1)[::-1, ::2, ::-1].transpose(1, 2, 0),
    "short runs": lambda flat: flat.reshape(-1, 7)[:, 2:5],
    "long runs": lambda flat: flat.reshape(21, -1)[::-2, 1:],
    "broadcast": lambda flat: np.broadcast_to(flat[:2002].reshape(1001, 1, 2), (3, 1001, 100, 2)),
    "a broadcast column": lambda flat: np.broadcast_to(flat[:99, None], (99, 5001)),
    "windows": lambda flat: np.lib.stride_tricks.sliding_window_view(flat[:9000], 70),
    "many axes": lambda flat: flat[: 2**19].reshape([2] * 19).T,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("size", [1, 2, 3, 4, 8, 16])
def test_a_view_of_many_bands_is_read_in_c_order(view, size):
    array = view(np.frombuffer(random.Random(size).randbytes(1201 * 21 * 26 * size), f"V{size}"))
    assert spelling(array.tobytes()) in canonical_json(array)


@pytest.mark.parametrize("name_size", [3, 5000, 300_000])
def test_the_padding_of_a_view_of_records_is_left_out(name_size):
    fields = [("flag", "u1"), ("score", "f8"), ("name", f"V{name_size}"), ("count", "u4")]
    padded = np.dtype(fields, align=True)
    records = np.frombuffer(random.Random(0).randbytes(4_000_000 // padded.itemsize // 6 * 6 * padded.itemsize), padded)
    for view in (records, records[:1], records.reshape(6, -1).T[::-1]):
        assert spelling(view.astype(fields).tobytes()) in canonical_json(view)


def test_a_view_of_objects_equals_its_copy():
    view = np.arange(90_000).astype(object).reshape(300, -1).T[::-1]
    assert digest_of(view) == digest_of(view.copy()) != digest_of(view.T)


def test_the_same_bytes_under_other_types_differ():
    zeros = np.zeros(2, "<i8")
    arrays = [zeros, zeros.reshape(1, 2), *(zeros.view(kind) for kind in ["<u8", ">i8", "<f8", "M8[s]", "m8[s]", "S8"])]
    values = [*arrays, zeros.tobytes(), np.float64(0), 0.0, np.array(0.0), np.str_(""), np.str_("\0"), ""]
    assert len(set(map(digest_of, values))) == len(values)


def test_a_huge_broadcast_is_refused_before_it_is_read():
    with pytest.raises(ValueError, match="broadcast"):
        digest_of(np.broadcast_to(0, (10**9, 10**9)))
