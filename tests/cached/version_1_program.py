"""Calls that the released version 0.1.0 recorded in version_1.jsonl. It prints the names of those that are made."""

import dataclasses
import enum
import functools
import json
import logging
import os
import threading

import pydantic

import canonid

store = canonid.Store("calls.db")
API_KEY, RUBRIC, LOG, LOCK = "sk-of-the-time", {"b": [1], "a": "x"}, logging.getLogger("judge"), threading.Lock()


class Grade(enum.Enum):
    PASS = 1


class Verdict(pydantic.BaseModel):
    score: str | int = pydantic.Field(description="From 1 to 5")

    @pydantic.computed_field(alias="twice")
    def double(self) -> str | int:
        return self.score * 2


@dataclasses.dataclass
class Judge:
    model: str
    client: object = None

    @store.cached(ignore=["self.client"])
    def ask(self, question):
        print("method")
        return self.model


@functools.lru_cache
def clean(text):
    return text.strip()


@store.cached
def plain(request, *rest, **options):
    print("plain")
    with LOCK:
        LOG.debug(os.environ.get("JUDGE_MODEL"))
    return clean(json.dumps([request, RUBRIC]))


@store.cached
def typed(judge: Judge, grade, schema) -> Verdict:
    print("typed")
    return schema(score=judge.model)


@store.cached
def with_keys(question, api_key, password):
    print("with keys")
    return bool(API_KEY)


@store.cached(version=2)
def versioned(question):
    print("versioned")


@store.cached
def reads_a_file(name):
    print("reads a file")
    with open(name) as file:
        return bool(file.read())


plain({"b": 1, "a": 2}, 3, z=1, y=2)
typed(Judge("m"), Grade.PASS, Verdict)
Judge("m", LOCK).ask("q")
with_keys("q", "sk-of-the-time", "hunter2")
with canonid.sample(1):
    versioned("q")
reads_a_file("prompt.txt")
