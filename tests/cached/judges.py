"""Judges on real libraries, as people write them. `python judges.py NAME URL SETTINGS` grades two answers.

Each judge takes its settings from `S`, so that a test can change them one at a time.
"""

import asyncio
import json
import sys
import warnings
from pathlib import Path

import canonid

name, URL, settings = sys.argv[1:]
S = json.loads(settings)
URL = URL.rstrip("/")
KEY, WAIT, TRIES = S.pop("key", "sk-first"), S.pop("timeout", 30), S.pop("retries", 1)
MODEL, HEAT, PROMPT = S.pop("model", "small"), S.pop("temperature", 0.0), S.pop("prompt", "Grade")
HEADERS = S.pop("headers", {})
warnings.simplefilter("error", canonid.UnstableKeyWarning)
store = canonid.Store("calls.db")


@sys.addaudithook
def stay_on_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise PermissionError(f"a library looked up {arguments[0]}")


def chat(answer):
    return [{"role": "user", "content": f"{PROMPT} {answer}"}]


def openai_client():
    import openai

    client = openai.OpenAI(base_url=URL, api_key=KEY, timeout=WAIT, max_retries=TRIES, default_headers=HEADERS, **S)
    return lambda answer: client.chat.completions.create(model=MODEL, messages=chat(answer), temperature=HEAT)


def openai_in_self():
    import openai

    class Judge:
        def __init__(self):
            self.model, self.heat = MODEL, HEAT
            self.client = openai.AsyncOpenAI(
                base_url=URL, api_key=KEY, timeout=WAIT, max_retries=TRIES, default_headers=HEADERS
            )

        async def grade(self, answer):
            return await self.client.chat.completions.create(
                model=self.model, messages=chat(answer), temperature=self.heat
            )

    return Judge().grade


def openai_module():
    import openai

    openai.base_url, openai.api_key, openai.timeout, openai.max_retries = URL + "/", KEY, WAIT, TRIES
    openai.default_headers = HEADERS
    return lambda answer: openai.chat.completions.create(model=MODEL, messages=chat(answer), temperature=HEAT)


def azure():
    import openai

    options = {"api_version": "1", "azure_deployment": MODEL, "default_headers": HEADERS, **S}
    client = openai.AzureOpenAI(azure_endpoint=URL, api_key=KEY, timeout=WAIT, max_retries=TRIES, **options)
    return lambda answer: client.chat.completions.create(model="", messages=chat(answer), temperature=HEAT)


def anthropic_client():
    import anthropic

    client = anthropic.Anthropic(base_url=URL, api_key=KEY, timeout=WAIT, max_retries=TRIES, default_headers=HEADERS)
    return lambda answer: client.messages.create(model=MODEL, messages=chat(answer), max_tokens=9 + int(HEAT))


def google():
    from google import genai

    options = {"base_url": URL, "timeout": WAIT * 1000, "headers": HEADERS, "retry_options": {"attempts": TRIES}, **S}
    client = genai.Client(api_key=KEY, http_options=options)
    config = genai.types.GenerateContentConfig(temperature=HEAT, system_instruction=PROMPT)
    return lambda answer: client.models.generate_content(model=MODEL, contents=answer, config=config)


def httpx_client():
    import httpx

    headers, transport = {"Authorization": f"Bearer {KEY}", **HEADERS}, httpx.HTTPTransport(retries=TRIES)
    client = httpx.Client(base_url=URL, headers=headers, timeout=WAIT, transport=transport, **S)
    return lambda answer: client.post("/chat/completions", json=[MODEL, HEAT, chat(answer)]).json()


def requests_session():
    import requests

    session = requests.Session()
    session.headers.update({"Authorization": f"Bearer {KEY}", **HEADERS})
    session.params = S.get("params", {})
    session.mount("http://", requests.adapters.HTTPAdapter(max_retries=TRIES))
    return lambda answer: session.post(URL + "/chat/completions", json=[MODEL, HEAT, chat(answer)]).json()


def langchain():
    from langchain_core.output_parsers import StrOutputParser
    from langchain_core.prompts import ChatPromptTemplate
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI

    @tool(description=S.pop("tool", "Adds"))
    def add(a: int) -> int:
        return a + 1

    options = {"timeout": WAIT, "max_retries": TRIES, "default_headers": HEADERS, **S}
    model = ChatOpenAI(base_url=URL, api_key=KEY, model=MODEL, temperature=HEAT, **options)
    chain = ChatPromptTemplate.from_template(PROMPT + " {a}") | model.bind_tools([add]) | StrOutputParser()
    return lambda answer: chain.invoke({"a": answer})


def langchain_anthropic():
    from langchain_anthropic import ChatAnthropic

    options = {"timeout": WAIT, "max_retries": TRIES, "default_headers": HEADERS, "max_tokens": 9 + int(HEAT), **S}
    model = ChatAnthropic(base_url=URL, api_key=KEY, model=MODEL, **options)
    return lambda answer: model.invoke(chat(answer))


def dspy_program():
    import dspy

    options = {"timeout": WAIT, "num_retries": TRIES, "extra_headers": HEADERS, "cache": False}
    model = dspy.LM(f"openai/{MODEL}", api_base=URL, api_key=KEY, temperature=HEAT, **options)
    dspy.configure(lm=model, adapter=dspy.JSONAdapter() if S.get("json") else None)
    program = dspy.Predict(dspy.Signature("answer -> grade", PROMPT))
    program.demos = [dspy.Example(answer=one, grade="4") for one in S.get("demos", ())]
    return lambda answer: program(answer=answer)


def pydantic_ai_agent():
    import openai
    import pydantic_ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def add(a: int) -> int:
        return a + 1

    client = openai.AsyncOpenAI(base_url=URL, api_key=KEY, max_retries=TRIES, default_headers=HEADERS)
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client))
    options = {"model_settings": {"temperature": HEAT, "timeout": WAIT}, "tools": [add] if S.get("tool") else []}
    agent = pydantic_ai.Agent(model, instructions=PROMPT, **options)
    return lambda answer: agent.run_sync(answer).output


def litellm_module():
    import litellm

    litellm.api_base, litellm.api_key, litellm.request_timeout, litellm.num_retries = URL, KEY, WAIT, TRIES
    litellm.headers, litellm.model_alias_map = HEADERS, {"judge": f"openai/{MODEL}"}
    return lambda answer: litellm.completion("judge", chat(answer), temperature=HEAT)


def litellm_function():
    import litellm

    complete = store.cached(litellm.completion, ignore=["timeout", "num_retries"])
    options = {"api_base": URL, "api_key": KEY, "timeout": WAIT, "num_retries": TRIES, "extra_headers": HEADERS}
    complete(f"openai/{MODEL}", chat("one"), temperature=HEAT, **options)
    complete(f"openai/{MODEL}", chat("two"), temperature=HEAT, **options)


def litellm_router():
    import litellm

    options = {"model": f"openai/{MODEL}", "api_base": URL, "api_key": KEY, "timeout": WAIT, "temperature": HEAT}
    models = [{"model_name": "judge", "litellm_params": {**options, "extra_headers": HEADERS}}]
    router = litellm.Router(model_list=models, num_retries=TRIES)
    return lambda answer: router.completion("judge", chat(answer)).choices[0].message.content


def omegaconf_settings():
    from omegaconf import OmegaConf

    given = {"name": MODEL, "judge": {"model": "${name}", "heat": HEAT}, "prompt": PROMPT, "wait": WAIT}
    config = OmegaConf.create(given)
    return lambda answer: [dict(config.judge), config.prompt, answer]


def scikit_learn():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    forest = RandomForestClassifier(3, random_state=int(HEAT))
    model = make_pipeline(TfidfVectorizer(), forest).fit([PROMPT, "good", "bad"], [MODEL, "a", "b"])
    return lambda answer: model.predict_proba([answer])


def tokenizer():
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({PROMPT: 0, MODEL: 1}, unk_token=MODEL))
    words.enable_truncation(9 + int(HEAT))
    return lambda answer: words.encode(answer).ids


async def grade_both():
    return [await judge("one"), await judge("two")]


if function := globals()[name]():
    judge = store.cached(function)
    results = asyncio.run(grade_both()) if asyncio.iscoroutinefunction(judge) else [judge("one"), judge("two")]
Path("summary.json").write_text(json.dumps(store.summary()))
