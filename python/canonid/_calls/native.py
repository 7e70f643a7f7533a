"""The Rust side of this package, under the names that native.pyi gives types to."""

from canonid._native import calls, canonical_json, digest_of  # noqa: F401

globals().update((name, value) for name, value in vars(calls).items() if not name.startswith("_"))
