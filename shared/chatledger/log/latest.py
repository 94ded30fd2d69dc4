"""Small streams beside the log that keep the latest value of each name, such as feeds' cursors."""

from chatledger.log.address import Address, partition_address
from chatledger.log.commit import Record
from chatledger.log.connection import Connection, NoResponders, jetstream_answer
from chatledger.log.read import last_record


class LatestValues:
    """The stream is made by the first `put`. After that, each is one publish."""

    def __init__(self, connection: Connection, stream: str, prefix: str) -> None:
        self._connection = connection
        self._stream = stream
        self._prefix = prefix

    async def get(self, *names: str) -> list[Record | None]:
        """The value that was put last under each name, if any was."""
        if not await self._exists():
            return [None for _ in names]
        addresses = (Address(0, self._stream, f"{self._prefix}.{name}") for name in names)
        return [await last_record(self._connection, address) for address in addresses]

    async def names(self) -> list[str]:
        """Those that have a value."""
        if not await self._exists():
            return []
        query = {"subjects_filter": f"{self._prefix}.*"}
        state = (await self._connection.stream_info(self._stream, query))["state"]
        return [subject.rpartition(".")[2] for subject in state.get("subjects", ())]

    async def put(self, name: str, value: bytes) -> None:
        """Replace the value durably."""
        subject = f"{self._prefix}.{name}"
        try:
            answer = await self._connection.request(subject, value)
        except NoResponders:
            await self._create()
            answer = await self._connection.request(subject, value)
        jetstream_answer(answer)

    async def _exists(self) -> bool:
        known = await self._connection.api("STREAM.NAMES", {"subject": f"{self._prefix}.*"})
        return bool(known["streams"])

    async def _create(self) -> None:
        log = await self._connection.api(f"STREAM.INFO.{partition_address(0).stream}")
        config = {
            "name": self._stream,
            "subjects": [f"{self._prefix}.*"],
            "storage": "file",
            "max_msgs_per_subject": 1,
            "num_replicas": log["config"]["num_replicas"],
        }
        await self._connection.api(f"STREAM.CREATE.{self._stream}", config)
