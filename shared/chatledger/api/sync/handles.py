"""`connect_sync`, and the blocking proxies of the library's async objects that it hands out."""

import copy
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextlib import AbstractAsyncContextManager
from functools import cache, partial, wraps
from typing import Any, Generic, ParamSpec, Self, TypeVar

from chatledger.api.chat import Chat
from chatledger.api.ledger import Ledger, connect
from chatledger.api.sync.host import Host, Link
from chatledger.api.sync.portal import Portal
from chatledger.errors import Misconfigured

_END = object()

Handle = TypeVar("Handle")
T = TypeVar("T")
P = ParamSpec("P")


class Proxy:
    """Coroutines block, async generators become generators, and `async with` becomes `with`."""

    def __init__(self, host: Host, bound: tuple[Link, Any] | None = None) -> None:
        self._host = host
        self._bound = bound
        """None stands for the ledger itself, which may not have connected yet."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        link, target = self._resolve()
        value = getattr(target, name)
        if not inspect.ismethod(value):
            return self._wrap(link, value)

        @wraps(value)
        def method(*args: Any, **kwargs: Any) -> Any:
            return self._call(name, *args, **kwargs)

        return method

    def __dir__(self) -> list[str]:
        return dir(self._resolve()[1])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self._bound is None else repr(self._bound[1])})"

    def __enter__(self) -> Self:
        link, target = self._resolve()
        entered = []

        async def enter() -> None:
            entered.append(await target.__aenter__())

        try:
            link.portal.block(enter)
        except BaseException as error:
            if entered:  # Ctrl-C came just too late to stop it, and `with` will not call exit.
                self.__exit__(type(error), error, error.__traceback__)
            raise
        result: Self = self if entered[0] is target else self._wrap(link, entered[0])
        return result

    def __exit__(self, *failure: Any) -> Any:
        assert self._bound is not None
        link, target = self._bound
        if link.is_inherited or not link.portal.is_open:
            return None
        return link.portal.block(partial(target.__aexit__, *failure))

    def _resolve(self) -> tuple[Link, Any]:
        if self._bound is None:
            link = self._host.link()
            return link, link.ledger
        link, target = self._bound
        if link.is_inherited:
            link = self._host.link()
            target = _reconnected(target, link)
            self._bound = link, target
        return link, target

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        link, target = self._resolve()
        method = getattr(target, name)
        args = tuple(map(_async_argument, args))
        kwargs = {name: _async_argument(value) for name, value in kwargs.items()}

        async def work() -> Any:
            result = method(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result

        return self._wrap(link, link.portal.block(work))

    def _wrap(self, link: Link, value: Any) -> Any:
        if isinstance(value, AsyncGenerator):
            return _iterate(link, value, partial(self._wrap, link))
        kind: type = type(value)
        if _is_async(kind):
            return _PROXIES.get(kind, Proxy)(self._host, (link, value))
        return value


class SyncChat(Proxy):
    """A `Chat` whose methods block. A source given to a turn's `stream` is read in a thread."""


class SyncLedger(Proxy):
    """A `Ledger` whose methods block. Share it between threads, and across a fork."""

    def __enter__(self) -> Self:
        try:
            self._host.link()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *failure: Any) -> None:
        self.close()

    def close(self) -> None:
        """Disconnect. It happens by itself when the program exits."""
        self._host.close()


_PROXIES: dict[type, type[Proxy]] = {Chat: SyncChat, Ledger: SyncLedger}


def _hosted(opener: Callable[P, AbstractAsyncContextManager[Ledger]]) -> Callable[P, SyncLedger]:
    def connect_sync(*args: P.args, **kwargs: P.kwargs) -> SyncLedger:
        """Like `connect`, with the same arguments, for code that is not async.

        `with` connects at once. Without it, as in a Django settings module, the first use does.
        """
        return SyncLedger(Host(partial(opener, *args, **kwargs)))

    return connect_sync


connect_sync = _hosted(connect)


class LoopRunner(Generic[Handle]):
    """Lets a framework call a ledger or chat, async or blocking, from any thread or loop."""

    def __init__(self, handle: Handle | Proxy) -> None:
        self._find: Callable[[], tuple[Portal, Handle]]
        if isinstance(handle, Proxy):
            self._find = partial(_unwrap, handle)  # Each time, since a fork changes the answer.
            return
        try:
            found = Portal(), handle
        except RuntimeError:
            raise Misconfigured(
                "make this adapter on the event loop that called `connect`, or use `connect_sync`"
            ) from None
        self._find = lambda: found

    async def call(self, work: Callable[[Handle], Awaitable[T]]) -> T:
        """Await `work` from any loop."""
        portal, handle = self._find()
        return await portal.call(partial(work, handle))

    def block(self, work: Callable[[Handle], Awaitable[T]]) -> T:
        """Wait for `work` in this thread."""
        portal, handle = self._find()
        return portal.block(partial(work, handle))


def _async_argument(value: object) -> object:
    return _unwrap(value)[1] if isinstance(value, Proxy) else value


@cache
def _is_async(kind: type) -> bool:
    return issubclass(kind, AbstractAsyncContextManager) or any(
        inspect.iscoroutinefunction(member) or inspect.isasyncgenfunction(member)
        for name, member in inspect.getmembers_static(kind)
        if not name.startswith("_")
    )


def _iterate(link: Link, items: AsyncGenerator[Any], wrap: Callable[[Any], Any]) -> Generator[Any]:
    portal = link.portal
    try:
        while not link.is_inherited:
            if (item := portal.block(partial(anext, items, _END))) is _END:
                return
            yield wrap(item)
        raise _inherited_handle_error("a stream")
    finally:
        # The garbage collector may get here on the loop's thread. The loop then closes `items`.
        if portal.is_open and not (link.is_inherited or portal.is_here):
            portal.block(items.aclose)


def _reconnected(handle: object, link: Link) -> object:
    """The same handle on a forked child's own connection. It holds only ids and the wiring."""
    if not hasattr(handle, "_parts"):
        raise _inherited_handle_error(f"a {type(handle).__name__}")
    twin = copy.copy(handle)
    object.__setattr__(twin, "_parts", link.ledger._parts)
    return twin


def _inherited_handle_error(what: str) -> Misconfigured:
    return Misconfigured(f"{what} from before a fork stays with the parent: get one in the child")


def _unwrap(proxy: Proxy) -> tuple[Portal, Any]:
    """The async object behind a proxy, and the portal to its loop."""
    link, target = proxy._resolve()
    return link.portal, target
