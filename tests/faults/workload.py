"""What the users do. Two of them share each conversation, so their sends collide."""

import asyncio
import random
from contextlib import suppress
from functools import partial
from itertools import count

from tests.faults.apis import APIS
from tests.faults.client import READS, Busy, Over
from tests.faults.script import TOOLS, WITH_TOOLS, answer_to, question_of

PAIRS = 8
STEPS_IN_A_CONVERSATION = 60
ON_BUSY = {"enqueue": 5, "reject": 1, "interrupt": 1, "rollback": 1}
OFFER = {"tools": [{"type": "function", "function": {"name": name}} for name in TOOLS]}


async def run_workload(new_client, journal, seed):
    async with asyncio.TaskGroup() as users:
        for pair in range(PAIRS):
            steps = count()
            for number, name in enumerate((f"{pair}a", f"{pair}b")):
                user = User(name, new_client(), journal, random.Random(f"{seed} {name}"))
                users.create_task(user.work(pair, number * PAIRS + pair, steps))


class User:
    def __init__(self, name, client, journal, dice):
        self._name, self._client, self._journal, self._dice = name, client, journal, dice

    async def work(self, pair, number, steps):
        """Write, then read a view on the next gateway, until the time is up."""
        dice = self._dice
        actions = {self.ask: 4, self.reload: 2, self.cancel: 2, self.add: 3}
        actions |= {self.ask_twice: 1, self.walk_away: 1, self.use_tools: 2}
        actions |= {self.run_own_model: 4, self.cancel_own_model: 2, self.erase: 1}
        actions |= {partial(self.resend_history, api): 2 for api in APIS}
        # Between them, the users' first steps do everything, so that a short run does too.
        first = [list(actions)[number % len(actions)]]
        while self._client.has_time:
            step = next(steps)
            conversation = f"user{pair}:default:session{step // STEPS_IN_A_CONVERSATION}"
            self._journal.learn(conversation, 0)
            action, on_busy = first.pop() if first else _pick(dice, actions), _pick(dice, ON_BUSY)
            patience, view, rest = dice.randint(1, 8), dice.choice(list(READS)), dice.random()
            with suppress(Busy, Over):
                await action(conversation, f"{self._name}-{step}", on_busy, patience)
            await self._client.read(conversation, view)
            await asyncio.sleep(rest * 0.3)

    async def ask(self, conversation, key, on_busy, _):
        await self._client.ask(conversation, key, on_busy)

    async def reload(self, conversation, key, on_busy, patience):
        if seen := await self._client.ask(conversation, key, on_busy, patience):
            await self._client.resume(conversation, key, seen)

    async def cancel(self, conversation, key, on_busy, patience):
        if seen := await self._client.ask(conversation, key, on_busy, patience):
            await self._client.cancel(conversation, key)
            await self._client.resume(conversation, key, seen)

    async def ask_twice(self, conversation, key, on_busy, patience):
        if await self._client.ask(conversation, key, on_busy, patience):
            await self._client.ask(conversation, key, on_busy)
            self._journal.work["repeated turns"] += 1

    async def walk_away(self, conversation, key, on_busy, patience):
        if await self._client.ask(conversation, key, on_busy, patience):
            self._journal.work["disconnects"] += 1

    async def use_tools(self, shared, key, on_busy, _):
        """In a conversation of its own, since another's send would rightly orphan the results."""
        conversation = f"{shared}-{key}"
        self._journal.learn(conversation, 0)
        seen = await self._client.ask(conversation, key + WITH_TOOLS, on_busy, params=OFFER)
        if seen and seen[-1]["type"] == "turn.completed":
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": f"result {call['id']}"}
                for call in seen[-1]["data"]["message"]["tool_calls"]
            ]
            results[-1]["content"] = question_of(key)
            if await self._client.ask(conversation, key, on_busy, messages=results, params=OFFER):
                self._journal.work["tool results"] += 1

    async def resend_history(self, api, shared, key, _, patience):
        """Ask twice under /v1, in a conversation of its own. The impatient leave the second."""
        conversation, history = f"{shared}-{key}", []
        self._journal.learn(conversation, 0)
        for name, most in ((key, None), (f"{key}-next", patience if patience % 2 else None)):
            history.append({"role": "user", "content": question_of(name)})
            if not (answer := await self._client.relay(api, conversation, history, most)):
                return
            history.append({"role": "assistant", "content": answer})

    async def run_own_model(self, conversation, key, on_busy, _, cancel_at=None):
        """Each delta goes to the next gateway, while a reader follows."""
        client, known = self._client, self._journal.known[conversation]
        if not await client.start_external(conversation, key, on_busy):
            return
        reader = asyncio.create_task(client.watch(conversation, key, known))
        try:
            async with asyncio.TaskGroup() as racing:
                with suppress(Over):
                    for seq, text in enumerate(answer_to(question_of(key))):
                        if seq == cancel_at:
                            racing.create_task(client.cancel(conversation, key))
                        await client.send_delta(conversation, key, seq, text)
                    await client.end_external(conversation, key)
            await asyncio.wait([reader], timeout=1)
        finally:
            reader.cancel()

    async def cancel_own_model(self, conversation, key, on_busy, patience):
        await self.run_own_model(conversation, key, on_busy, patience, cancel_at=patience)

    async def erase(self, _, key, on_busy, patience):
        """Erase a conversation of its own while an answer streams into it."""
        client, conversation = self._client.for_erasure(), f"erased:default:{key}"
        if not await client.start_external(conversation, key, on_busy):
            return
        for seq in range(patience):
            await client.send_delta(conversation, key, seq, "to be erased")
        async with asyncio.TaskGroup() as racing:
            erasing = racing.create_task(client.erase(conversation))
            with suppress(Over):
                await client.send_delta(conversation, key, patience, "racing")
        if erasing.result() and await client.send_delta(conversation, key, patience + 1, "late"):
            self._journal.surprises.append(f"{conversation} took a delta after its erasure")

    async def add(self, conversation, key, *_):
        messages = [{"role": role, "content": f"{role} {key}"} for role in ("user", "assistant")]
        for _ in range(2):  # As if the first answer had been lost.
            await self._client.add(conversation, key, messages)


def _pick(dice, weights):
    return dice.choices(list(weights), list(weights.values()))[0]
