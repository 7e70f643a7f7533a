"""Fixtures that give each test its own run. pytest loads this for every project, so it imports little."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from typing import Any

import pytest

import canonid

_HAS_FAILED = pytest.StashKey[bool]()
_LONGEST_NAME = 1024


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("canonid")
    mode_help = "what the canonid fixtures do with a call: cache (the default), record, replay, stub or shadow"
    store_help = "the store of the canonid fixtures (default: .canonid/calls.db in the root folder)"
    group.addoption("--canonid-mode", choices=["cache", "record", "replay", "stub", "shadow"], help=mode_help)
    group.addoption("--canonid-store", metavar="FILE", help=store_help)
    parser.addini("canonid_mode", mode_help)
    parser.addini("canonid_store", store_help)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    outcome = yield
    if not outcome.get_result().passed:
        item.stash[_HAS_FAILED] = True


@pytest.fixture
def canonid_store(request: pytest.FixtureRequest) -> Iterator[canonid.Store]:
    """A store whose run is named after the test. A replay miss fails the test, even if the test swallowed it."""
    config, name = request.config, request.node.nodeid
    path = config.getoption("canonid_store") or os.environ.get("CANONID_STORE")
    path = config.invocation_params.dir / path if path else None
    path = path or config.rootpath / (config.getini("canonid_store") or ".canonid/calls.db")
    mode: Any = config.getoption("canonid_mode") or os.environ.get("CANONID_MODE") or config.getini("canonid_mode")
    if len(name.encode()) > _LONGEST_NAME:
        name = f"{name.encode()[: _LONGEST_NAME - 17].decode(errors='ignore')}-{canonid.content_id(name)[:16]}"
    with canonid.Store(path, mode or None, name=name) as store:
        yield store
        if request.node.stash.get(_HAS_FAILED, False):
            store.close(1)
        elif missed := store.summary()["missed"]:
            raise canonid.ReplayMiss(f"{missed} of this test's calls had no recording; record them in cache mode")


@pytest.fixture
def canonid_proxy_options() -> dict[str, Any]:
    """The arguments for `Store.proxy`. Override this fixture to name upstreams, hosts, or what to ignore."""
    return {}


@pytest.fixture
def canonid_proxy(
    request: pytest.FixtureRequest, canonid_store: canonid.Store, canonid_proxy_options: dict[str, Any]
) -> Iterator[canonid.Proxy]:
    """The proxy on the test's own run. Clients that the test makes use it."""
    try:
        with canonid_store.proxy(**canonid_proxy_options) as proxy:
            yield proxy
    except canonid.StoreError:
        # A test that has failed already needs no second report.
        if not request.node.stash.get(_HAS_FAILED, False):
            request.node.stash[_HAS_FAILED] = True
            raise
