"""The real SDKs, sync and async, streamed and not, through every mode."""

import asyncio

import anthropic
import openai
import pytest

from .support import HI

# For each API: its SDK, the call, the text of a whole answer, and the text in one event.
APIS = {
    "chat": (
        openai,
        lambda client, model, **extra: client.chat.completions.create(model=model, messages=HI, **extra),
        lambda answer: answer.choices[0].message.content,
        lambda event: event.choices[0].delta.content or "",
    ),
    "responses": (
        openai,
        lambda client, model, **extra: client.responses.create(model=model, input="hi", **extra),
        lambda answer: answer.output_text,
        lambda event: event.delta if event.type == "response.output_text.delta" else "",
    ),
    "messages": (
        anthropic,
        lambda client, model, **extra: client.messages.create(model=model, max_tokens=9, messages=HI, **extra),
        lambda answer: answer.content[0].text,
        lambda event: event.delta.text if event.type == "content_block_delta" else "",
    ),
}


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("api", APIS)
def test_every_mode(work, llm, api, is_async, stream):
    sdk, create, text_of_answer, text_of_event = APIS[api]

    async def ask_async(proxy, model):
        async with proxy.client(sdk, is_async=True) as client:
            answer = await create(client, model, stream=stream)
            return [event async for event in answer] if stream else answer

    def ask(proxy, model="m"):
        if is_async:
            return asyncio.run(ask_async(proxy, model))
        answer = create(proxy.client(sdk), model, stream=stream)
        return list(answer) if stream else answer

    def text(answer):
        return "".join(map(text_of_event, answer)) if stream else text_of_answer(answer)

    with work.serve("cache") as proxy:
        first = ask(proxy)
    with work.serve("cache") as proxy:
        assert ask(proxy) == first
    assert (text(first), llm.calls) == ("answer 1", 1)
    assert "1 hit, 0 calls" in proxy.stderr
    assert "10 tokens saved" in proxy.stderr or (api, stream) == ("chat", True)

    with work.serve("record") as proxy:
        second = ask(proxy)
    assert text(second) == "answer 2"

    with work.serve("replay", status=1) as proxy:
        assert ask(proxy) == second
        with pytest.raises(sdk.BadRequestError, match=r"differs at \$\.body\.model"):
            ask(proxy, "other")
    assert "1 missed" in proxy.stderr

    with work.serve("stub") as proxy:
        assert ask(proxy) == second
        assert text(ask(proxy, "other")).startswith("[stub answer ")
    assert llm.calls == 2

    with work.serve("cache") as proxy:
        assert text(ask(proxy, "other")) == "answer 3"


def test_an_embedding_has_one_answer(work, llm):
    for mode in ["record", "cache", "replay", "stub"]:
        with work.serve(mode) as proxy:
            embeddings = proxy.client(openai).embeddings
            assert [embeddings.create(model="m", input="a").data[0].embedding for _ in "12"] == [[1.0, 0.5]] * 2
    assert llm.calls == 1


def test_uploads_are_keyed_by_their_bytes_and_not_their_boundary(work, llm):
    with work.serve(repeats="same") as proxy:
        audio = proxy.client(openai).audio.transcriptions
        texts = [audio.create(model="m", file=("a.wav", sound)).text for sound in [b"\xff1", b"\xff2", b"\xff1"]]
    assert texts == ["answer 1", "answer 2", "answer 1"]
    assert llm.requests[0].headers["content-type"] != llm.requests[1].headers["content-type"]


def test_a_retry_after_429_takes_the_same_sample(work, llm):
    llm.script.append(lambda request: request.reply(429, {"error": {"message": "slow"}}, {"retry-after-ms": "1"}))
    for mode in ["cache", "replay"]:
        with work.serve(mode, "--name", mode) as proxy:
            answer = proxy.client(openai).chat.completions.create(model="m", messages=HI)
            assert answer.choices[0].message.content == "answer 2"
    assert work.outcomes("cache") == ["failed", "called"]


def test_a_retry_after_a_timeout_gets_the_call_that_was_paid_for(work, llm):
    llm.delay = 1.0
    with work.serve() as proxy:
        answer = proxy.client(openai, timeout=0.4, max_retries=8).chat.completions.create(model="m", messages=HI)
    assert (answer.choices[0].message.content, llm.calls) == ("answer 1", 1)


PROGRAM = """
import anthropic, openai
messages = [{"role": "user", "content": "hi"}]
print(openai.OpenAI().chat.completions.create(model="m", messages=messages).choices[0].message.content)
print(anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=messages).content[0].text)
"""


def test_an_unchanged_program_records_behind_a_web_proxy_and_replays_without_keys(work, llm):
    without_keys = dict(work.env)
    # If either hop used this web proxy, the mock would see a whole URL in place of a path.
    work.env.update(llm.env, HTTP_PROXY=llm.url, NO_PROXY="example.test")
    assert work.run(PROGRAM).stdout == "answer 1\nanswer 2\n"
    assert [request.path for request in llm.requests] == ["/v1/chat/completions", "/v1/messages"]
    assert llm.requests[0].headers["authorization"] == "Bearer sk-mock-openai"

    work.env = without_keys
    replay = work.run(PROGRAM, "--mode", "replay")
    assert replay.stdout == "answer 1\nanswer 2\n"
    assert "2 hits, 0 calls, 20 tokens saved" in replay.stderr
