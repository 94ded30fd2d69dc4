"""Turns that only the gateway starts, started without one."""

from chatledger.api.internals import external_turn, parts_of
from chatledger.turns.external import start_external
from chatledger.turns.proxy import forward, messages_in


async def start_external_turn(chat, question, **options):
    turns = parts_of(chat).turns
    started = await start_external(turns, chat.conversation, chat.actor, question, options)
    return external_turn(chat, started.turn_id)


async def proxy(chat, body):
    turns = parts_of(chat).turns
    return await forward(turns, chat.conversation, chat.actor, body, messages_in(body), "client")
