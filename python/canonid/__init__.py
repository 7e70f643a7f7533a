"""The identity function for data: the same content gets the same ID, and different content never does."""

from canonid._native import (
    BACKEND,
    MAX_DEPTH,
    Difference,
    __version__,
    canonical_json,
    content_id,
    content_id_json,
    content_ids,
    content_json,
    digest_of,
    explain,
    normalize_text,
    register,
)

# Importing `typing` for this name alone would take longer than the rest of the package.
TYPE_CHECKING = False

if TYPE_CHECKING:
    from canonid._calls import (
        Explanation,
        Proxy,
        ReplayMiss,
        Store,
        StoreError,
        UnstableKeyWarning,
        UnstorableResult,
        sample,
    )
    from canonid._data import assign_split, row_ids, row_splits
    from canonid._jobs import Changes, dedup, diff, overlap, sample_rows, split
    from canonid._leaks import Leaks, leaks

_LAZY = {
    "_calls": (
        "Explanation",
        "Proxy",
        "ReplayMiss",
        "Store",
        "StoreError",
        "UnstableKeyWarning",
        "UnstorableResult",
        "sample",
    ),
    "_data": ("assign_split", "row_ids", "row_splits"),
    "_jobs": ("Changes", "dedup", "diff", "overlap", "sample_rows", "split"),
    "_leaks": ("Leaks", "leaks"),
}

__all__ = [
    "BACKEND",
    "MAX_DEPTH",
    "Changes",
    "Difference",
    "Leaks",
    "Explanation",
    "Proxy",
    "ReplayMiss",
    "Store",
    "StoreError",
    "UnstableKeyWarning",
    "UnstorableResult",
    "__version__",
    "assign_split",
    "canonical_json",
    "content_id",
    "content_id_json",
    "content_ids",
    "content_json",
    "dedup",
    "diff",
    "digest_of",
    "explain",
    "leaks",
    "normalize_text",
    "overlap",
    "register",
    "row_ids",
    "row_splits",
    "sample",
    "sample_rows",
    "split",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _LAZY.items():
            if name in names:
                value = globals()[name] = getattr(__import__(f"{__name__}.{module}", fromlist=[name]), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
