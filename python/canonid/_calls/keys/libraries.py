"""The rules for libraries' objects. Any other counts by its whole state, or is refused.

A row names packages and classes in them, and holds for subclasses. Nothing here is imported. Attributes are listed by
what to leave out, so that a setting which a library gains counts from the start.
"""

import ast
import functools
import io
import os
import pathlib
import random
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ..native import Hidden, is_credential
from ..reads import states


class Rule(NamedTuple):
    treatment: str = "state"
    """Or `inert` for what decides no answer, or `code` for what the fingerprint describes."""
    leaves_out: str = ""
    """A pattern for attributes, and for `attribute.key` where an attribute is a dict."""
    reduce: Callable[[Any], Any] | None = None
    """Gives what counts in the object's place, or NotImplemented for its state."""
    is_view: bool = False
    """`reduce` only tidies the visible state, so a check for changes may skip it."""
    is_private: bool = False
    """It may hold secrets under any name, so only its hash is stored."""
    loaded: Callable[[Any], Iterable[str]] | None = None
    """The files whose content it keeps, and does not look at again."""


INERT, CODE = Rule("inert"), Rule("code")
_CREDENTIALS = r"\w*(credentials?|auth|authorizations?|(api|access|secret|webhook)_key|secret|token_cache)"
_CREDENTIALS += r"|\w*(access|ad|api|auth|session)_token|\w*(key|token)_provider"
_PATIENCE = r"\w*(timeout|retries|retry|retry_m.._seconds|retry_options|rate_limiter)(_overridden)?"
_OBSERVERS = r"callbacks|callback_manager|verbose|show_progress_bar|\w*(_otel|telemetry|tracer|instrument)"
_HEADER = r"(?i:accept-encoding|connection|user-agent|x-goog-api-client|x-stainless-.*|authorization|.*api-?key)"
_TRANSPORT = rf"{_CREDENTIALS}|{_PATIENCE}|{_OBSERVERS}|\w*headers[.]{_HEADER}"


def _client(more: str, view: Callable[[Any], Any] | None = None) -> Rule:
    return Rule(leaves_out=f"{_TRANSPORT}|{more}", reduce=view, is_view=True, is_private=True)


def _generator(generator: Any) -> None:
    """The shared generators are sources of chance, as the clock is. One with a seed of its own is a hidden state."""
    shared = (random._inst, getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None))
    if not isinstance(generator, random.SystemRandom) and not any(generator is one for one in shared):
        raise Hidden("which each draw changes, and a hit would not (pass a seed, and make it inside the function)")


def _stream(stream: Any) -> Any:
    standard = (sys.stdin, sys.stdout, sys.stderr, sys.__stdin__, sys.__stdout__, sys.__stderr__)
    if any(stream is one or stream is getattr(one, "buffer", None) for one in standard):
        return None
    if isinstance(stream, io.StringIO):
        return [stream.getvalue(), stream.tell()]
    if isinstance(stream, io.BytesIO):
        return NotImplemented
    if stream.closed or not stream.readable():
        return None
    raise Hidden("an open file (pass its name, and open it inside the function)")


def _headers(headers: Mapping[str, str]) -> list[tuple[str, str]]:
    counted = ((name.lower(), value) for name, value in headers.items())
    return sorted(pair for pair in counted if not (re.fullmatch(_HEADER, pair[0]) or is_credential(pair[0])))


def _httpx_client(client: Any) -> list[object]:
    """The library's own transports are pools, and its mounts come from the proxy variables."""
    package = client._base_url.__class__.__module__.partition(".")[0]
    mounts = {key.pattern: one for key, one in client._mounts.items() if one and type(one).__module__ != package}
    hooks = [one for each in client._event_hooks.values() for one in each if "Timeout" not in type(one).__name__]
    own = {name: value for name, value in vars(client).items() if not name.startswith("_")}
    return [client._base_url, client._headers, client._params.multi_items(), client._transport, mounts, hooks, own]


def _pool(transport: Any) -> object:
    return getattr(getattr(transport, "_pool", None), "_uds", None)


def _omegaconf(config: Any) -> Any:
    """The values as the function would see them. If one cannot be resolved, everything that it may refer to."""
    convert = sys.modules["omegaconf"].OmegaConf.to_container
    try:
        return [convert(config, resolve=True), convert(config), config._get_flag("struct")]
    except Exception:
        return [convert(config._get_root()), config._get_full_key(None), type(config)._resolvers]


def _jinja_environment(environment: Any) -> dict[str, Any]:
    state, usual = dict(vars(environment)), vars(sys.modules["jinja2.defaults"])
    for name, defaults in (("filters", "FILTERS"), ("tests", "TESTS"), ("globals", "NAMESPACE")):
        given = usual[f"DEFAULT_{defaults}"]
        state[name] = {key: value for key, value in state[name].items() if given.get(key) is not value}
    return {name: value for name, value in state.items() if name not in ("cache", "bytecode_cache", "auto_reload")}


def _jinja_files(environment: Any) -> list[str]:
    templates = () if environment.auto_reload or environment.cache is None else environment.cache.values()
    return [template.filename for template in templates if os.path.isfile(template.filename or "")]


def _without_addresses(schema: Any) -> Any:
    if type(schema) in (list, tuple):
        return list(map(_without_addresses, schema))
    if type(schema) is not dict:
        return schema
    return {
        key: re.sub(r":\d+", "", value)
        if key in ("ref", "schema_ref") and type(value) is str
        else _without_addresses(value)
        for key, value in schema.items()
        if key != "metadata" or "type" in value
    }


def _tensor(tensor: Any) -> list[object]:
    data = tensor.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8)
    return [str(tensor.dtype), list(tensor.shape), data.numpy()]


_OPENAI_SETTINGS = (
    *("base_url", "api_type", "api_version", "azure_endpoint", "organization", "project"),
    *("default_headers", "default_query", "http_client"),
)


def _openai_settings(module: Any) -> dict[str, Any]:
    now = vars(module)
    return {name: now[name] for name in _OPENAI_SETTINGS if now.get(name) is not None}


def _openai_module_client(_: object) -> dict[str, Any]:
    names = ("OPENAI_API_TYPE", "OPENAI_API_VERSION", "AZURE_OPENAI_ENDPOINT", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID")
    return {name: states.setting(name, os.environ.get(name)) for name in ("OPENAI_BASE_URL", *names)}


def _litellm_router(router: Any) -> object:
    asked = re.compile(_TRANSPORT).fullmatch
    models = [
        [one["model_name"], {name: value for name, value in one["litellm_params"].items() if not asked(name)}]
        for one in router.model_list
    ]
    defaults = {name: value for name, value in router.default_litellm_params.items() if not asked(name)}
    aliases = router.get_settings().get("model_group_alias")
    return _copied([models, defaults, aliases, router.fallbacks, router.routing_strategy])


def _copied(view: Any) -> Any:
    """A library's live view of its settings, as plain lists and dicts."""
    if isinstance(view, dict):
        return {key: _copied(value) for key, value in view.items()}
    return list(map(_copied, view)) if isinstance(view, list) else view


def _litellm_settings(module: Any) -> dict[str, Any]:
    """Those that the program has changed, since DSPy imports the package only during a call."""
    now, usual = vars(module), _litellm_defaults(module.__file__)
    return {name: [now.get(name)] for name, default in usual.items() if (now.get(name) or None) != default}


@functools.cache
def _litellm_defaults(file: str) -> dict[str, Any]:
    found = {}
    for statement in ast.parse(pathlib.Path(file).read_bytes()).body:
        match statement:
            case ast.AnnAssign(ast.Name(name), _, value) | ast.Assign([ast.Name(name)], value) if _is_litellm_setting(
                name
            ):
                found[name] = (value.value or None) if isinstance(value, ast.Constant) else None
    return found


_is_litellm_setting = re.compile(
    r"(\w+_)?api_base|api_version|headers|organization|project|vertex_(project|location|ai_safety_settings)"
    r"|(drop|modify)_params|model_alias_map|(\w+_)?fallbacks|custom_(prompt_dict|provider_map)|add_function_to_prompt"
    r"|a?client_session|(pre|post)_call_rules|enable_json_schema_validation|use_litellm_proxy|network_mock"
    r"|route_all_\w+|use_chat_completions_\w+|reasoning_\w+|\w+_thinking_\w+|gemini_include_\w+|disable_stop_\w+"
    r"|openai_system_messages_first|disable_add_prefix_to_prompt|disable_copilot_\w+"
    r"|(banned_keywords|blocked_user)_list"
).fullmatch
_is_dspy_plumbing = re.compile(
    r"trace|callbacks|\w*(history|usage|traceback|stream|warn|caller)\w*"
    r"|async_max_workers|num_threads|max_(errors|trace_size)"
).fullmatch


def _dspy_settings(module: Any) -> dict[str, Any]:
    return {name: value for name, value in module.settings.config.items() if not _is_dspy_plumbing(name)}


def _changed(now: object, usual: object, *names: str) -> dict[str, Any]:
    return {name: getattr(now, name) for name in names if getattr(now, name) != getattr(usual, name)}


def _pandas_settings(module: Any) -> dict[str, Any]:
    """How a frame is printed into a prompt."""
    options = module._config.config
    now = options._global_config["display"]
    names = ("max_rows", "max_colwidth", "precision", "float_format")
    return {name: [now[name]] for name in names if now[name] != options._registered_options[f"display.{name}"].defval}


SETTINGS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "openai": _openai_settings,
    "litellm": _litellm_settings,
    "dspy": _dspy_settings,
    "decimal": lambda module: _changed(module.getcontext(), module.Context(28, "ROUND_HALF_EVEN"), "prec", "rounding"),
    "pandas": _pandas_settings,
}
"""The settings that a package keeps in its module. They count once a function uses anything of the package."""


class Settings(NamedTuple):
    package: str

    def given(self) -> dict[str, Any]:
        module = sys.modules.get(self.package)
        settings = SETTINGS[self.package](module) if module else {}
        return {name: one for name, one in settings.items() if one is not None}


BUILT_ON = {"dspy": "litellm", "langchain_litellm": "litellm"}
OBSERVING_DECORATORS = frozenset(
    {"ddtrace", "langfuse", "langsmith", "logfire", "mlflow", "opentelemetry", "opik", "weave"}
)
RANDOM_CELLS = frozenset({("instructor", "cache_scope")})
NATIVE_READERS = frozenset({"cv2", "duckdb", "faiss", "h5py", "lxml", "pandas", "polars", "pyarrow", "tokenizers"})
TEMPLATE_ENGINES = frozenset({"chevron", "django", "jinja2", "langchain_core", "liquid", "mako"})

_SDKS = "openai anthropic groq cerebras together"
_HTTPX = "httpx httpx2"
_MESSAGE_IDS = "id|run_id|conversation_id|provider_response_id|(request_)?timestamp|duration"

RULES: list[tuple[str, str, Rule]] = [
    # What decides no answer.
    ("thread threading", r"[lL]ock|RLock|_RLock|Semaphore|Condition|Event|Barrier|Thread", INERT),
    ("asyncio anyio trio", r"Lock|Semaphore|Condition|Event|Barrier|AbstractEventLoop|CapacityLimiter", INERT),
    ("multiprocessing multiprocess", r"SemLock|Event|Condition|Pool", INERT),
    ("concurrent", "Executor", INERT),
    ("logging loguru structlog", r"Logger|LoggerAdapter|Handler|BoundLogger\w*", INERT),
    ("tqdm rich progressbar", "tqdm|Console|Progress|ProgressBar", INERT),
    ("aiolimiter limits pyrate_limiter asynciolimiter filelock ratelimiter", r"\w*(Limiter|FileLock)", INERT),
    ("ratelimit", "RateLimitDecorator", INERT),
    ("ssl truststore", "SSLContext", INERT),
    (
        "urllib3 httpcore httpcore2 aiohttp",
        r"PoolManager|Retry|Timeout|ClientTimeout|\w*ConnectionPool|BaseConnector",
        INERT,
    ),
    ("opentelemetry", "Tracer|TracerProvider|Meter", INERT),
    ("canonid", "Store|Proxy|Hook", INERT),
    ("os csv builtins", r"_Environ|[wW]riter|PyCapsule", INERT),
    ("google azure botocore requests", r"_?(Base)?Credentials|\w+Credential|AuthBase|RequestsCookieJar", INERT),
    (f"{_HTTPX} {_SDKS}", "Auth|Cookies|Limits|Timeout", INERT),
    ("langchain_core", "BaseRateLimiter|BaseCallbackHandler|BaseCallbackManager", INERT),
    ("io", "_IOBase", Rule(reduce=_stream)),
    ("tenacity", "BaseRetrying", Rule(leaves_out="sleep|stop|wait|before|after|before_sleep|_local|_name")),
    # What the walk cannot read by itself.
    ("builtins", "module|property|staticmethod|classmethod", CODE),
    ("functools cachetools", r"_lru_cache_wrapper|_cached\._WrapperBase", CODE),
    ("builtins", "dict_keys|dict_values|dict_items", Rule(reduce=list)),
    ("contextvars", "ContextVar", Rule(reduce=lambda variable: variable.get(...))),
    ("thread", "_local", Rule(reduce=vars)),
    ("weakref builtins", "ReferenceType|weakref", Rule(reduce=lambda reference: reference())),
    ("weakref", r"Weak\w+Dictionary", Rule(reduce=lambda weak: list(weak.items()))),
    ("random numpy", "Random|RandomState|Generator", Rule(reduce=_generator)),
    ("struct", "Struct", Rule(reduce=lambda layout: layout.format)),
    ("pydantic", "TypeAdapter", Rule(leaves_out="core_schema|validator|serializer|pydantic_complete|_parent_depth")),
    (
        "pydantic_core",
        "SchemaValidator|SchemaSerializer",
        Rule(reduce=lambda one: _without_addresses(one.__reduce__()[1])),
    ),
    ("regex", "Pattern", Rule(reduce=lambda pattern: [pattern.pattern, pattern.flags])),
    ("sklearn", "BaseEstimator", Rule(leaves_out=r"_stop_words_id|n_jobs|verbose|(cv_results_[.])?\w+_time_?")),
    ("polars", "Expr|LazyFrame", Rule(reduce=lambda plan: plan.__getstate__(), is_private=True)),
    ("torch", "Tensor", Rule(reduce=_tensor)),
    ("tiktoken", "Encoding", Rule(reduce=lambda encoding: encoding.__getstate__(), is_private=True)),
    ("datasets", "LazyDict", Rule(reduce=dict)),
    ("datasets", "Dataset", Rule(reduce=lambda rows: [rows._fingerprint, rows.format, rows.column_names])),
    # Settings and templates.
    (
        "configparser",
        "RawConfigParser",
        Rule(leaves_out="_converters|_proxies|_optcre|_loaded_sources", is_private=True),
    ),
    ("configparser", "SectionProxy", Rule(leaves_out=r"get\w+")),
    ("omegaconf", "BaseContainer", Rule(reduce=_omegaconf, is_private=True)),
    ("jinja2", "Environment", Rule(reduce=_jinja_environment, loaded=_jinja_files)),
    ("jinja2", "Template", Rule(leaves_out="_module|_debug_info|_uptodate|filename|globals[.].*")),
    # Clients: where a request goes and what it asks.
    (_HTTPX, "BaseClient", _client("_state|_mounts|_cookies|_client_kwargs|_loop_clients.*", _httpx_client)),
    (_HTTPX, "URL", Rule(reduce=lambda url: str(url.copy_with(userinfo=b"") if url.userinfo else url), is_view=True)),
    (_HTTPX, "Headers", Rule(leaves_out="_encoding", reduce=_headers, is_view=True)),
    (_HTTPX, "(Async)?HTTPTransport", Rule(reduce=_pool, is_view=True)),
    ("requests", "Session", _client("cookies|proxies|verify|cert")),
    ("requests", "HTTPAdapter", _client("config|proxy_manager|_pool.*|poolmanager")),
    ("requests", "CaseInsensitiveDict", Rule(reduce=_headers, is_view=True)),
    ("aiohttp", "ClientSession", Rule(reduce=lambda one: [str(one._base_url), _headers(one.headers)], is_private=True)),
    (
        _SDKS,
        "BaseClient",
        _client(
            r"_version|_platform|_default_stream_cls|_on_\w+|_credential_headers|workload_identity"
            r"|_\w*base_url_(was_default|overridden)|_unchosen_base_url|aws_profile|beta|messages"
        ),
    ),
    (_SDKS, "A?[sS]yncAPIResource", Rule(leaves_out="_get|_post|_patch|_put|_delete|_get_api_list")),
    ("openai", "LazyProxy", Rule(reduce=_openai_module_client, is_private=True)),
    ("google", r"genai\.client\.(Async)?Client", Rule(reduce=lambda client: client._api_client)),
    ("google", "BaseApiClient", _client(r"\w+_(locks?|args|ctx|sessions?|mtls_endpoint)")),
    ("google", "HttpOptions", _client("(async_)?client_args")),
    ("botocore", "BaseClient", Rule(reduce=lambda one: [one.meta.endpoint_url, one.meta.region_name], is_private=True)),
    # Models and agents.
    (
        "langchain_core",
        "BaseLanguageModel|Embeddings",
        _client(r"_?openai_api_(base|default)|\w+_proxy|http_socket_options|cache"),
    ),
    ("langchain_core", "BaseMessage", Rule(leaves_out="id")),
    (
        "langchain_core",
        "Runnable",
        Rule(leaves_out=rf"_repr|_\w+_memo|{_OBSERVERS}|config[.]callbacks|metadata[.]\w*versions"),
    ),
    ("langchain_core", "RunnableRetry", Rule(leaves_out=r"max_attempt_number|\w*exponential_jitter\w*")),
    (
        "dspy",
        "BaseLM",
        _client(r"history|cache|_offline_route|_engine_(store|lock)|_warned.*|kwargs[.](api_key|timeout|\w+_retries)"),
    ),
    ("dspy", "Module", Rule(leaves_out="history|callbacks|stage|traces|_compiled")),
    ("dspy", "Adapter", Rule(leaves_out="callbacks")),
    ("dspy", "Prediction", Rule(leaves_out="_lm_usage")),
    ("canonid", "Settings", Rule(reduce=Settings.given)),
    ("dspy", "Settings", Rule(reduce=lambda _: _dspy_settings(sys.modules["dspy"]), is_private=True)),
    (
        "pydantic_ai",
        "Model|Provider",
        _client("last_model_request_parameters|_own_http_client|_http_client_factory|_settings[.]timeout"),
    ),
    (
        "pydantic_ai",
        "Agent",
        Rule(
            leaves_out=rf"_name|_entered\w+|_exit_stack|_selected_models|_capability_resolutions"
            rf"|_concurrency_limiter|model_settings[.]timeout|{_OBSERVERS}",
            is_private=True,
        ),
    ),
    ("pydantic_ai", r"ModelRequest|ModelResponse|\w+Part", Rule(leaves_out=_MESSAGE_IDS)),
    ("litellm", "Router", Rule(reduce=_litellm_router, is_private=True)),
]
PACKAGES = frozenset(package for packages, _, _ in RULES for package in packages.split())
