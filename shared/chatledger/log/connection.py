"""The connection to NATS: it reconnects for ever, and fails fast while it is down."""

import asyncio
import logging
import random
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any
from urllib.parse import unquote

from nats.aio.msg import Msg
from nats.aio.subscription import Subscription
from nats.errors import Error as NatsError
from nats.errors import NoRespondersError

from chatledger.domain.values import Json, decode, encode
from chatledger.errors import LogUnavailable, Misconfigured
from chatledger.log.address import partition_address
from chatledger.log.barrier import Barriers
from chatledger.log.client import PersistentClient
from chatledger.settings import Settings
from chatledger.support.tasks import Tasks

logger = logging.getLogger(__name__)

REQUEST_SECONDS = 2.0
RETRY_FOR_SECONDS = 3.0
"""How long a caller's request rides out a change of leader before it is refused."""
RETRY_SECONDS = 0.1
_CONNECT_SECONDS = 5
_CLOSE_SECONDS = 1
_PROBE_SECONDS = 1
_FAILED_PROBES = 3
"""Together they take 12 seconds, which outlasts an election."""
_DELETE_NOTHING = {"seq": 0, "no_erase": True}
_NOTHING_DELETED = "no message found"

Callback = Callable[[], Awaitable[None]]


class NoResponders(LogUnavailable):
    """The server says that nothing is subscribed to the subject, so nothing was delivered."""


class Refused(LogUnavailable):
    """JetStream answered with an error."""

    def __init__(self, error: Json) -> None:
        self.description: str = error.get("description", "")
        super().__init__(f"NATS refused the request: {self.description}")
        self.number: int = error.get("err_code", 0)
        self.passing: bool = error.get("code") == 503


class Connection:
    """One client. `on_drop` and `on_return` hold what must happen around an outage."""

    retry_for = RETRY_FOR_SECONDS
    """The seconds for which `api` tries again."""
    is_replicated = False
    """Whether the ledger's streams have several replicas. `ensure_streams` finds that out."""

    def __init__(self, url: str, settings: Settings) -> None:
        self.client = PersistentClient()
        self.tasks = Tasks()
        """Background work that ends with the connection."""
        self.on_drop: list[Callback] = []
        self.on_return: list[Callback] = []
        self.on_write_error: list[Callback] = []
        """Called when a stream is found to have stopped storing messages."""
        self._servers = [server.strip() for server in url.split(",")]
        self._settings = settings
        self._barriers = Barriers(self._send_barrier)
        self._opened = False
        self._last_error = "no answer"

    async def open(self) -> None:
        """Connect, or say why not."""
        credentials = self._settings.nats_credentials_file
        if credentials and not credentials.is_file():
            raise Misconfigured(f"CHATLEDGER_NATS_CREDENTIALS_FILE: there is no file {credentials}")
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                await self.client.connect(
                    random.sample(self._servers, len(self._servers)),
                    dont_randomize=True,  # So a reconnect tries every other server first.
                    name="chatledger",
                    max_reconnect_attempts=-1,
                    reconnect_time_wait=0.2,  # type: ignore[arg-type]
                    ping_interval=2,  # Leave a frozen server well within one lease.
                    max_outstanding_pings=2,
                    flush_timeout=REQUEST_SECONDS,
                    tls=_tls(self._settings),
                    user_credentials=credentials,
                    **_login(self._servers[0]),
                    error_cb=self._note,
                    disconnected_cb=self._dropped,
                    reconnected_cb=self._returned,
                )
        except OSError:
            raise LogUnavailable(f"cannot connect to NATS: {self._last_error}") from None
        except NatsError:  # Every other is retried.
            raise Misconfigured(
                "CHATLEDGER_NATS_URL must be nats:// or tls:// URLs, separated by commas, "
                "with any special character of a password percent-encoded"
            ) from None
        await self.client.listen_for_answers()
        self._opened = True
        if self.client.is_clustered:
            self.tasks.spawn(self._leave_isolated_nodes())

    async def close(self) -> None:
        """Disconnect, whether or not the server still answers."""
        self._opened = False
        await self.tasks.close()
        await self.client.stop_reconnecting()
        with suppress(OSError, RuntimeError, NatsError):  # The socket may be gone already.
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self.client.close()
        self.client.abort()

    def sibling_connection(self) -> "Connection":
        """Another connection to the same servers, not yet open."""
        return Connection(",".join(self._servers), self._settings)

    @property
    def is_up(self) -> bool:
        """Whether a server is connected."""
        return self.client.is_connected

    async def request(
        self,
        subject: str,
        payload: bytes,
        headers: dict[str, str] | None = None,
        seconds: float = REQUEST_SECONDS,
    ) -> bytes:
        """Send once. While disconnected nothing is buffered, to be sent after the caller left."""
        self.require_up()
        try:
            return await self.client.ask(subject, payload, headers, seconds)
        except NoRespondersError:
            raise NoResponders("JetStream has no leader, or is not enabled") from None
        except (NatsError, OSError) as error:
            raise LogUnavailable(f"NATS did not answer ({error})") from None

    async def api(self, call: str, arguments: Json | None = None) -> Json:
        """Make a JetStream API call that is safe to repeat."""
        loop = asyncio.get_running_loop()
        deadline = loop.time() + self.retry_for
        while True:
            try:
                payload = b"" if arguments is None else encode(arguments)
                return jetstream_answer(await self.request(f"$JS.API.{call}", payload))
            except LogUnavailable as error:
                final = isinstance(error, Refused) and not error.passing
                if final or not self.is_up or loop.time() > deadline:
                    raise
            await asyncio.sleep(RETRY_SECONDS)

    async def barrier(self, stream: str) -> None:
        """Make sure that the reads which follow see every write acknowledged before this call."""
        if self.is_replicated:
            await self._barriers.wait(stream, self.retry_for)

    async def has_quorum(self) -> bool:
        """Whether the connected node reaches a majority now. With one replica, it is one."""
        with suppress(LogUnavailable):
            await self.barrier(partition_address(0).stream)
            return True
        return False

    async def stream_info(self, stream: str, query: Json | None = None) -> Json:
        """A stream's current state. A node that knows no leader would give its own, however old."""
        await self.barrier(stream)
        info = await self.api(f"STREAM.INFO.{stream}", query)
        if self.is_replicated and not info.get("cluster", {}).get("leader"):
            raise LogUnavailable(f"{stream} is electing its leader: try again shortly")
        return info

    async def publish(self, subject: str, payload: bytes = b"", reply: str = "") -> None:
        """Send a core message. It may be lost, and is dropped while disconnected."""
        if self.is_up:
            with suppress(NatsError):
                await self.client.publish(subject, payload, reply)

    async def subscribe(
        self, subject: str, receive: Callable[[Msg], Awaitable[None]], most: int = 0
    ) -> Subscription:
        """Listen on a core subject, across reconnects."""
        try:
            return await self.client.subscribe(subject, cb=receive, max_msgs=most)
        except NatsError as error:
            raise LogUnavailable(f"the connection to NATS is closed ({error})") from None

    @asynccontextmanager
    async def subscribed(
        self, subject: str, receive: Callable[[Msg], Awaitable[None]], most: int = 0
    ) -> AsyncIterator[None]:
        """Listen inside the block, and stop after it whatever has become of the connection."""
        subscription = await self.subscribe(subject, receive, most)
        try:
            yield
        finally:
            with suppress(NatsError):
                await subscription.unsubscribe()

    async def on_notice(self, subject: str, notify: Callable[[str], object]) -> None:
        """Call `notify` with the text of each message on a core subject."""

        async def receive(message: Msg) -> None:
            notify(message.data.decode(errors="replace"))

        await self.subscribe(subject, receive)

    def require_up(self) -> None:
        """Fail fast while no server is connected."""
        if not self.is_up:
            raise LogUnavailable("NATS is unreachable: try again shortly")

    async def _send_barrier(self, stream: str) -> None:
        try:
            await self.api(f"STREAM.MSG.DELETE.{stream}", _DELETE_NOTHING)
        except Refused as refusal:
            if refusal.description != _NOTHING_DELETED:
                raise

    async def _leave_isolated_nodes(self) -> None:
        """Reconnect, to the next server, when this one is cut off. It still answers pings."""
        failures = 0
        while True:
            await asyncio.sleep(_PROBE_SECONDS)
            failures = 0 if await self.has_quorum() or not self.is_up else failures + 1
            if failures == _FAILED_PROBES:
                logger.warning("leaving a NATS node that reaches no majority")
                self.client.abort()
                failures = 0

    async def _note(self, error: Exception) -> None:
        self._last_error = str(error) or "no answer"
        unwelcome = "authorization violation" in self._last_error.lower()
        if not self._opened and (unwelcome or isinstance(error, ssl.SSLCertVerificationError)):
            raise Misconfigured(f"cannot connect to NATS: {error}") from None

    async def _dropped(self) -> None:
        if self._opened:
            logger.warning("lost the connection to NATS")
            for callback in self.on_drop:
                await callback()

    async def _returned(self) -> None:
        logger.info("reconnected to NATS")
        for callback in self.on_return:
            await callback()


def jetstream_answer(data: bytes) -> Json:
    """The body of a JetStream reply, unless it is an error."""
    answer: Json = decode(data)
    if "error" in answer:
        raise Refused(answer["error"])
    return answer


def _login(url: str) -> dict[str, Any]:
    """The URL's user and password, or its token. nats-py would not percent-decode them."""
    name, colon, password = url.split("://", 1)[-1].rpartition("@")[0].partition(":")
    if colon:
        return {"user": unquote(name), "password": unquote(password)}
    return {"token": unquote(name) or None}


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not (settings.nats_tls_ca_file or settings.nats_tls_cert_file):
        return None
    try:
        context = ssl.create_default_context(cafile=settings.nats_tls_ca_file)
        if settings.nats_tls_cert_file:
            context.load_cert_chain(settings.nats_tls_cert_file, settings.nats_tls_key_file)
    except OSError as error:
        raise Misconfigured(f"cannot load the CHATLEDGER_NATS_TLS_* files: {error}") from None
    return context
