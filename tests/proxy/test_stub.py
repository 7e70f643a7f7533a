"""The SDKs' own parsers and stream helpers on made-up answers, with validation turned on."""

import datetime
import decimal
import enum
import math
import uuid
from typing import Annotated, Literal

import anthropic
import openai
import pytest
from pydantic import BaseModel, Field

from .support import HI


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Step(BaseModel):
    note: str | None
    steps: list["Step"]


class Verdict(BaseModel):
    reason: str
    score: Annotated[int, Field(ge=1, le=5)]
    confidence: Annotated[float, Field(gt=0, lt=1)]
    label: Literal["pass", "fail"]
    colour: Colour
    plan: Step
    day: datetime.date


class Awkward(BaseModel):
    code: Annotated[str, Field(pattern=r"^[A-Z]{3}-\d+(x|y)$")]
    short: Annotated[str, Field(max_length=3)]
    long: Annotated[str, Field(min_length=50)]
    even: Annotated[int, Field(multiple_of=2, gt=100)]
    below: Annotated[float, Field(lt=-5)]
    narrow: Annotated[float, Field(gt=0.001, lt=0.002)]
    tags: Annotated[set[int], Field(min_length=4)]
    pair: tuple[int, str]
    scores: Annotated[dict[str, float], Field(min_length=2)]
    when: datetime.datetime
    span: datetime.timedelta
    name: uuid.UUID
    price: decimal.Decimal
    either: int | list[bool]


@pytest.fixture
def stub(work, llm):
    with work.serve("stub") as proxy:
        yield [proxy.client(sdk, _strict_response_validation=True) for sdk in (openai, anthropic)]
    assert llm.calls == 0
    assert "made up" in proxy.stderr


@pytest.mark.parametrize("model", [Verdict, Awkward])
def test_chat_follows_a_schema_in_its_order(stub, model):
    chat = stub[0].chat.completions
    for number in range(20):
        message = chat.parse(model=f"m{number}", messages=HI, response_format=model).choices[0].message
        assert isinstance(message.parsed, model)
        assert message.content.startswith(f'{{"{next(iter(model.model_fields))}":')
    with chat.stream(
        model="m", messages=HI, response_format=model, n=2, stream_options={"include_usage": True}
    ) as events:
        assert [type(choice.message.parsed) for choice in events.get_final_completion().choices] == [model] * 2


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "Verdict"}}])
def test_chat_calls_a_forced_tool(stub, choice):
    tools = [openai.pydantic_function_tool(model) for model in (Step, Verdict)]
    request = {"model": "m", "messages": HI, "tools": tools, "tool_choice": choice}
    with stub[0].chat.completions.stream(**request) as events:
        for answer in [events.get_final_completion(), stub[0].chat.completions.parse(**request)]:
            (call,) = answer.choices[0].message.tool_calls
            assert isinstance(call.function.parsed_arguments, Step if choice == "required" else Verdict)


def test_responses_follow_a_schema_and_call_a_forced_tool(stub):
    responses = stub[0].responses
    request = {"model": "m", "input": "hi", "text_format": Verdict}
    with responses.stream(**request) as events:
        for answer in [events.get_final_response(), responses.parse(**request)]:
            assert answer.output_parsed.reason.startswith("[stub")
    tools = [openai.pydantic_function_tool(model) for model in (Step, Verdict)]
    request = {"model": "m", "input": "hi", "tools": tools, "tool_choice": {"type": "function", "name": "Verdict"}}
    with responses.stream(**request) as events:
        for answer in [events.get_final_response(), responses.parse(**request)]:
            assert isinstance(answer.output[0].parsed_arguments, Verdict)


def test_messages_follow_a_schema_and_call_a_forced_tool(stub):
    messages, request = stub[1].messages, {"model": "m", "max_tokens": 9, "messages": HI}
    with messages.stream(**request, output_format=Step) as events:
        for answer in [events.get_final_message(), messages.parse(**request, output_format=Step)]:
            assert isinstance(answer.parsed_output, Step)
    request["tools"] = [
        {"name": model.__name__, "input_schema": model.model_json_schema()} for model in (Step, Verdict)
    ]
    for choice, model in [({"type": "any"}, Step), ({"type": "tool", "name": "Verdict"}, Verdict)]:
        with messages.stream(**request, tool_choice=choice) as events:
            for answer in [events.get_final_message(), messages.create(**request, tool_choice=choice)]:
                assert (answer.stop_reason, answer.content[0].name) == ("tool_use", model.__name__)
                model.model_validate(answer.content[0].input)


def test_embeddings_are_unit_vectors_of_their_text(work):
    with work.serve("stub") as proxy:
        embeddings = proxy.client(openai).embeddings
        a, b = (row.embedding for row in embeddings.create(model="m", input=["a", "b"], dimensions=8).data)
        (alone,) = embeddings.create(model="m", input="b", dimensions=8, encoding_format="float").data
        (tokens,) = embeddings.create(model="m", input=[1, 2, 3]).data
    assert a != b == pytest.approx(alone.embedding)
    assert (len(a), len(tokens.embedding), math.hypot(*a)) == (8, 1536, pytest.approx(1))


def test_the_answer_depends_on_the_request_alone_and_is_never_cached(work):
    texts = []
    for order in ["ab", "ba"]:
        with work.serve("stub") as proxy:
            texts.append({prompt: proxy.ask(prompt).text for prompt in order})
    assert texts[0] == texts[1]
    assert texts[0]["a"] != texts[0]["b"]
    assert work.lines("export") == []


def test_what_the_stub_cannot_answer_fails_the_run(work, llm):
    endless = {"json_schema": {"schema": {"properties": {"a": {"$ref": "#"}}, "required": ["a"]}}}
    with work.serve("stub", status=1) as proxy:
        assert "answers only" in proxy.send(None, "/models", method="GET").error
        assert "cannot build" in proxy.ask(response_format=endless).error
    assert llm.calls == 0


def test_logprobs_and_a_tool_in_a_namespace(work):
    tool = {"type": "function", "name": "find", "parameters": {"required": ["id"], "properties": {"id": {"const": 1}}}}
    tools = [{"type": "namespace", "name": "crm", "description": "", "tools": [tool]}]
    with work.serve("stub") as proxy:
        client = proxy.client(openai, _strict_response_validation=True)
        choice = client.chat.completions.create(model="m", messages=[], logprobs=True, top_logprobs=3).choices[0]
        answer = client.responses.create(model="m", input="", include=["message.output_text.logprobs"])
        call = client.responses.create(model="m", input="", tools=tools, tool_choice="required").output[0]
    assert "".join(token.token for token in choice.logprobs.content) == choice.message.content
    assert {len(token.top_logprobs) for token in choice.logprobs.content} == {3}
    assert "".join(token.token for token in answer.output[0].content[0].logprobs) == answer.output_text
    assert (call.namespace, call.name, call.arguments) == ("crm", "find", '{"id":1}')
