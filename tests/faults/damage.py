"""The ways in which the rig damages a stopped data dir, and the check that any loss is named."""

import shutil
from typing import NamedTuple

STREAMS = "nats/jetstream/$G/streams"


class Aftermath(NamedTuple):
    """What a ledger with a damaged disk still holds, and what it says of itself."""

    damage: str
    log: dict[str, list[dict]]
    """The events of each conversation, as far as they could be read."""
    healthy: bool
    named: set[str]
    """The conversations that `status` or `verify` names."""


def lost(before, after):
    """The conversations that no longer start with all the events that they had."""
    return [name for name, events in before.items() if after.log[name][: len(events)] != events]


def silent_losses(before, after):
    """Everything that was lost and is not owned up to."""
    missing = lost(before, after)
    if missing and after.healthy:
        yield f"{after.damage}: status is healthy, with {len(missing)} conversations cut short"
    for name in missing:
        if name not in after.named:
            yield f"{after.damage}: {name} has lost events, and neither status nor verify names it"


def flip_a_bit(data_dir, dice):
    """Spares zero bytes: NATS never finishes starting if a sequence gains a high bit."""
    data = bytearray((block := _a_block(data_dir, dice)).read_bytes())
    data[dice.choice([at for at, byte in enumerate(data) if byte])] ^= 1 << dice.randrange(8)
    block.write_bytes(data)


def zero_a_sector(data_dir, dice):
    data = (block := _a_block(data_dir, dice)).read_bytes()
    start = dice.randrange(0, len(data), 512)
    block.write_bytes((data[:start] + bytes(512) + data[start + 512 :])[: len(data)])


def cut_a_block_short(data_dir, dice):
    data = (block := _a_block(data_dir, dice)).read_bytes()
    block.write_bytes(data[: -dice.choice([20, dice.randint(1, len(data))])])


def delete_a_block(data_dir, dice):
    _a_block(data_dir, dice).unlink()


def delete_a_stream(data_dir, dice):
    shutil.rmtree(_a_block(data_dir, dice).parents[1])


def cut_the_views_short(data_dir, dice):
    data = (file := data_dir / "views.db").read_bytes()
    file.write_bytes(data[: dice.randrange(len(data))])


def zero_the_views(data_dir, _):
    (file := data_dir / "views.db").write_bytes(bytes(file.stat().st_size))


def _a_block(data_dir, dice):
    blocks = sorted((data_dir / STREAMS).glob("CHAT_[0-9]*/msgs/*.blk"))
    return dice.choice([block for block in blocks if block.stat().st_size])


OF_THE_LOG = (flip_a_bit, zero_a_sector, cut_a_block_short, delete_a_block, delete_a_stream)
OF_THE_VIEWS = (cut_the_views_short, zero_the_views)
