"""The three profiles in plain Python, to be read beside docs/specification.md.

It covers plain JSON. Objects are covered by the specification's table and the vectors in tests/.
"""

import hashlib
import json
import math
import re
from decimal import Decimal
from typing import Any

MAX_DEPTH = 100
MAX_DIGITS = 4300
SHORT_ESCAPES = {'"': '\\"', "\\": "\\\\", "\b": "\\b", "\f": "\\f", "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def identify(value: Any, profile: str = "content") -> str:
    data = text(value, profile).encode()
    return hashlib.sha256(data + b"\x1f" if profile == "digest" else data).hexdigest()


def text(value: Any, profile: str = "content", depth: int = 0) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, str):
        return string(value, profile)
    if isinstance(value, int):
        if abs(value) >= (2**53 if profile == "rfc8785" else 10**MAX_DIGITS):
            raise ValueError("integer out of range")
        return int.__repr__(value)
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError("NaN or Infinity")
        return javascript_number(value) if profile == "rfc8785" else float.__repr__(value)
    if not isinstance(value, list | dict):
        raise TypeError("not plain JSON")
    if depth == MAX_DEPTH:
        raise ValueError("nested too deeply")
    if isinstance(value, list):
        return "[" + ",".join(text(item, profile, depth + 1) for item in value) + "]"
    if not all(isinstance(key, str) for key in value):
        raise TypeError("keys must be strings")
    members = {key: (string(key, profile), text(item, profile, depth + 1)) for key, item in value.items()}
    if profile == "digest" and "$canonid" in value:
        pairs = sorted(f"[{key},{item}]" for key, item in members.values())
        return '{"$canonid":["dict",[' + ",".join(pairs) + "]]}"
    keys = sorted(value, key=lambda key: key.encode("utf-16-be") if profile == "rfc8785" else key)
    return "{" + ",".join(":".join(members[key]) for key in keys) + "}"


def string(value: str, profile: str) -> str:
    if re.search("[\ud800-\udbff][\udc00-\udfff]", value):
        raise ValueError("a surrogate pair as two code points")
    if profile == "rfc8785" and re.search("[\ud800-\udfff]", value):
        raise ValueError("a lone surrogate")

    def spell(character: str) -> str:
        if character in SHORT_ESCAPES:
            return SHORT_ESCAPES[character]
        if character < " " or "\ud800" <= character <= "\udfff" or (profile == "digest" and character > "~"):
            units = character.encode("utf-16-be", "surrogatepass")
            return "\\u" + units.hex(" ", 2).replace(" ", "\\u")
        return character

    return '"' + "".join(map(spell, value)) + '"'


def javascript_number(value: float) -> str:
    if value == 0:
        return "0"
    if value < 0:
        return "-" + javascript_number(-value)
    shortest = Decimal(repr(value)).normalize()
    return format(shortest, "f" if 1e-6 <= value < 1e21 else "e")


def parse(source: str, profile: str = "content") -> Any:
    """The value of a JSON text."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key occurs twice")
        return dict(pairs)

    def integer(literal: str) -> int | float:
        double = float(literal)
        is_a_double = profile == "rfc8785" and math.isfinite(double) and javascript_number(double) == literal
        return double if is_a_double else int(literal)

    return json.loads(source.removeprefix("\ufeff"), object_pairs_hook=unique, parse_int=integer)
