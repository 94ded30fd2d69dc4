"""What an auditor asks of the ledger."""

from chatledger.embedded import prepare_data_dir
from chatledger.handle import Handle
from chatledger.views.rebuild import OnProgress
from chatledger.views.verify import Verdict, verify


class Auditing(Handle):
    """The part of `Ledger` that an auditor uses."""

    async def verify(self, on_progress: OnProgress | None = None) -> Verdict:
        """Check that every chain holds, and that the views equal a replay of the log."""
        await self.runtime.freshness.reach_end(self.runtime.store.named(None))
        scratch_dir = prepare_data_dir(self.runtime.settings)
        return await verify(self.runtime.store, scratch_dir, on_progress)
