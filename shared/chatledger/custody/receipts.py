"""Checking receipts against the log, and issuing one again."""

from pathlib import Path

from chatledger.core import Core
from chatledger.custody.erasure_records import Erasure, ErasureReceipt, unfinished, usage_on
from chatledger.custody.redaction_records import RedactedConversation, is_marker_of
from chatledger.custody.restore_list import read_receipts
from chatledger.domain.ids import ConversationId
from chatledger.errors import Conflict, NotFound
from chatledger.log.inventory import readable_commits
from chatledger.log.log import Log


async def check_receipts(log: Log, file: Path) -> int:
    """Require that this ledger signed each receipt in a file, and has done what it says.

    Returns how many conversations they name.
    """
    roster = await log.signers.refresh()
    named = read_receipts(file, [*roster.keys, *roster.retired])
    for each in named:
        address = log.address_by_key(each.project, each.key)
        if await log.tombstone(address):
            continue
        if not isinstance(each, RedactedConversation):
            raise Conflict(f"{file} names {each.key}, which this ledger has not erased")
        if not any([is_marker_of(c, each.id) async for c in readable_commits(log, address)]):
            raise Conflict(f"{file} names {each.key}, which this ledger has not redacted")
    return len({each.key for each in named})


async def reissue_receipt(core: Core, conversation: ConversationId) -> ErasureReceipt:
    """Sign a receipt from the conversation's tombstone, whoever erased it and why."""
    log = core.log
    if (record := await log.tombstone(log.address(conversation))) is None:
        raise NotFound(f"{conversation} has not been erased")
    for order in await unfinished(core):
        if any(each.key == conversation.key for each in order.conversations):
            raise Conflict(f"the erasure of {conversation} has not finished yet")
    tombstone = await log.open(record)
    erased = Erasure(conversation.key, conversation.project, None, None, None, usage_on(tombstone))
    receipt = ErasureReceipt(tombstone.time, tombstone.actor, False, [erased])
    return (await log.signers.signer()).sign_fields("receipt", receipt)
