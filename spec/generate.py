"""Writes vectors.json from the reference: `python spec/generate.py`. A test fails if that file is stale."""

import json
from pathlib import Path

import reference

PROFILES = ("content", "digest", "rfc8785")
VECTORS = Path(__file__).with_name("vectors.json")

SOURCES = {
    "literals": "[null, true, false]",
    "empty containers": '[[], {}, "", [[]], {"": {}}]',
    "key order": '{"b": 1, "a": "x"}',
    "keys that share a start": '{"abcdefghi": 1, "abcdefgh": 2, "abcdefghA": 3, "a": 4, "a ": 5, "a!": 6, "": 7}',
    "keys sort before escaping": r'{"\n": 1, "\"": 2, "#": 3, "\\": 4, "]": 5, "\u0000": 6, "é": 7, "~": 8}',
    "keys above U+FFFF": '{"\U0001f600": 1, "\uffff": 2}',
    "keys with surrogates": r'{"\ud83d\ude00": 1, "\ue000": 2, "\ud83d": 3, "\ud7ff": 4}',
    "nested objects": '{"z": {"y": [{"b": 1, "a": 2}], "x": null}, "a": {"d": {}, "c": []}}',
    "white space": ' \t\r\n{ "a" :\n[ 1 ,\t2 ] } \r\n',
    "byte order mark": '\ufeff{"a": 1}',
    "mixed list": '[1, 2.5, true, null, "café"]',
    "number spellings": "[1.0, 0.00001, 1e16, -0.0, -0, 1E2, 0.0001, 1.50, 0.00, 12e-1, 9999999999999998.0]",
    "small exponents": "[1e-5, 1.5e-5, 1e-6, 1.25e-7, 1e-9, 1e-10, 1e21, 1e22, 1.5e300, 123456789012345678e3]",
    "extreme floats": "[5e-324, 2.2250738585072014e-308, 1.7976931348623157e308, 1e-400, -1e-400]",
    "float rounding": "[0.1, 0.30000000000000004, 0.10000000000000001, 2.00000000000000022204460492503130808473]",
    "largest safe integers": "[9007199254740991, -9007199254740991]",
    "2^53": "9007199254740992",
    "2^53 + 1": "9007199254740993",
    "2^64": "[18446744073709551616, -9223372036854775809]",
    "a large double without an exponent": "100000000000000000000",
    "longest integer": "-" + "9" * 4300,
    "short escapes": r'"\" \\ \/ \b \f \n \r \t"',
    "controls": r'"\u0000 \u001F \u000a \u0022 \u005C \u0041 \u007f \u0080"',
    "raw and escaped text": '["é 東京 😀 \u2028 \x7f", "\\u00E9 \\u6771\\u4eac \\uD83D\\uDE00 \\u2028 \\u007f"]',
    "no normalisation": '["\u00e9", "e\u0301", "a\\r\\nb"]',
    "lone surrogates": r'["\ud83d", "\uDE00", "\ude00\ud83d", "\ud83dx", "\ud83d\ud83d\ude00"]',
    "reserved key": '{"a": {"$canonid": 1, "\\n": 2, "#": 3}, "$canonid": ["tuple", []]}',
    "100 levels": "[" * 99 + "{}" + "]" * 99,
    "101 levels": "[" * 101 + "]" * 101,
    "integer too long": "1" + "0" * 4300,
    "NaN": "[NaN]",
    "infinity": "[-Infinity]",
    "overflow": "[1e400]",
    "duplicate key": '{"a": 1, "b": 2, "a": 3}',
    "duplicate key in another spelling": r'{"a": 1, "\u0061": 2}',
    "duplicate reserved key": '{"$canonid": 1, "$canonid": 2}',
    "trailing comma": "[1,]",
    "leading zero": "01",
    "raw tab in a string": '"\t"',
}


def result(source: str, profile: str) -> dict[str, str] | None:
    try:
        value = reference.parse(source, profile)
        return {"text": reference.text(value, profile), "id": reference.identify(value, profile)}
    except ValueError:
        return None


def render() -> str:
    vectors = [
        {"name": name, "json": source, **{profile: result(source, profile) for profile in PROFILES}}
        for name, source in SOURCES.items()
    ]
    return json.dumps(vectors, indent=1) + "\n"


if __name__ == "__main__":
    VECTORS.write_text(render())
