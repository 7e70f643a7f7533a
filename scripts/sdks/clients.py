"""One call through an SDK or a framework: python clients.py NAME [URL]. Without URL, it reads the environment."""

import sys
from collections.abc import Callable
from typing import Any

HI: Any = [{"role": "user", "content": "hi"}]
MODEL = "gpt-4o-mini"


def openai(url: str | None) -> object:
    from openai import OpenAI

    return OpenAI(base_url=url).responses.create(model=MODEL, input="hi").output_text


def azure(url: str | None) -> object:
    from openai import AzureOpenAI

    client = AzureOpenAI(azure_endpoint=url, api_version="2024-10-21")
    return client.chat.completions.create(model=MODEL, messages=HI).choices[0].message.content


def anthropic(url: str | None) -> object:
    from anthropic import Anthropic

    with Anthropic(base_url=url).messages.stream(model="m", max_tokens=9, messages=HI) as stream:
        return stream.get_final_text()


def google(url: str | None) -> object:
    from google import genai

    with genai.Client(http_options={"base_url": url}) as client:
        return "".join(chunk.text for chunk in client.models.generate_content_stream(model="m", contents="hi"))


def boto3(url: str | None) -> object:
    import boto3

    client = boto3.client("bedrock-runtime", endpoint_url=url)
    events = client.converse_stream(modelId="a.b:0", messages=[{"role": "user", "content": [{"text": "hi"}]}])
    return "".join(it["contentBlockDelta"]["delta"]["text"] for it in events["stream"] if "contentBlockDelta" in it)


def ollama(url: str | None) -> object:
    from ollama import Client

    return "".join(part.message.content for part in Client(url).chat("m", HI, stream=True))


def langchain(url: str | None) -> object:
    from langchain_openai import ChatOpenAI

    return ChatOpenAI(model=MODEL, base_url=url).invoke("hi").content


def llamaindex(url: str | None) -> object:
    from llama_index.llms.openai import OpenAI

    return OpenAI(model=MODEL, api_base=url).complete("hi").text


def litellm(url: str | None) -> object:
    import litellm

    return litellm.completion(f"openai/{MODEL}", HI, api_base=url).choices[0].message.content


def dspy(url: str | None) -> object:
    import dspy

    return dspy.LM("anthropic/claude-haiku-4-5", cache=False, **({"api_base": url} if url else {}))("hi")


def pydantic_ai(url: str | None) -> object:
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    return Agent(OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url))).run_sync("hi").output


def inspect_ai(url: str | None) -> object:
    import asyncio

    from inspect_ai.model import get_model

    return asyncio.run(get_model(f"openai/{MODEL}", base_url=url).generate("hi")).completion


if __name__ == "__main__":
    ask: Callable[[str | None], object] = globals()[sys.argv[1]]
    print(ask(sys.argv[2] if sys.argv[2:] else None))
