"""Custody's parts, put together. A process loads them when it first needs one."""

from chatledger.custody.archiving import Archiver
from chatledger.custody.erasure import Eraser
from chatledger.custody.holds import HoldRegister
from chatledger.custody.redaction import Redactor
from chatledger.custody.retention import Retention
from chatledger.custody.salvage import Salvage
from chatledger.custody.shredder import EraseVectors, Shredder
from chatledger.custody.targets import TargetResolver
from chatledger.log.leases import Leases
from chatledger.log.log import Log
from chatledger.log.vault import Vault
from chatledger.settings import Settings
from chatledger.store.admin_log import AdminLog
from chatledger.store.loader import Loader
from chatledger.store.project_cache import ProjectCache
from chatledger.store.writer import Writer
from chatledger.support.tasks import Tasks
from chatledger.views.reader import ViewReader
from chatledger.views.runner.catch_up import ViewCatchUp
from chatledger.views.runner.store import ViewStore


class Custody:
    """Holds, erasure, redaction, retention, archives, and salvage after a loss."""

    def __init__(
        self,
        log: Log,
        vault: Vault,
        leases: Leases,
        loader: Loader,
        writer: Writer,
        store: ViewStore,
        catch_up: ViewCatchUp,
        views: ViewReader,
        projects: ProjectCache,
        admin_log: AdminLog,
        erase_vectors: EraseVectors,
        tasks: Tasks,
        settings: Settings,
    ) -> None:
        targets = TargetResolver(log, store, views)
        shredder = Shredder(log, vault, loader, store, catch_up, erase_vectors, settings)
        self.holds = holds = HoldRegister(log, vault, loader, writer, views, targets, settings)
        self.eraser = Eraser(log, vault, leases, loader, targets, holds, shredder, tasks, settings)
        self.redactor = Redactor(
            log, vault, leases, loader, writer, targets, holds, shredder, tasks, settings
        )
        self.retention = Retention(log, views, projects, holds, self.eraser)
        self.archiver = Archiver(
            log, vault, loader, writer, store, catch_up, views, targets, settings
        )
        self.salvage = Salvage(log, loader, writer, store, holds, admin_log, erase_vectors)
