"""The workers of one job, one for each device, and the memory that they share."""

import os
import threading
from collections.abc import Hashable

from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.stages.job import Job
from vstrt.worker import system
from vstrt.worker.host.counters import SharedCounters
from vstrt.worker.host.scheduler import Load, Scheduler
from vstrt.worker.host.slots import layout_of
from vstrt.worker.host.supervisor import Supervisor
from vstrt.worker.ring import CLOSED, COST, Ring

_RELEASE_SECONDS = 3.0


class Pool:
    """A job's ring and supervisors. After its first failure that cannot be mended, every call gets that error."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.tally = SharedCounters()
        self.said: set[str] = set()
        # Reentrant, because the garbage collector may close a session on a thread that holds it.
        self._lock = threading.RLock()
        self.error: VstrtError | None = None
        layout = layout_of(job)
        try:
            self.memory = system.SharedMemory(layout.size)
        except OSError as error:
            raise VstrtError(
                f"cannot get {layout.size / 2**20:.1f} MiB of shared memory for frames: {error}"
            ) from error
        self.ring = Ring(self.memory.map, self.memory.address, layout, is_new=True)
        self._scheduler: Scheduler[Supervisor] = Scheduler()
        self.supervisors = [Supervisor(self, index) for index in range(len(job.options.device))]
        """Those that have not left."""
        self._everyone = tuple(self.supervisors)
        self._settled = False
        self._owner = os.getpid()

    def start(self) -> None:
        for supervisor in self._everyone:
            supervisor.thread.start()

    def raise_if_failed(self) -> None:
        if self.error:
            raise type(self.error)(str(self.error))  # A copy: one instance would gather every caller's frames.

    def settle(self) -> None:
        """Wait for every first worker, so that a wrong device is an error however short the clip."""
        if not self._settled:
            for supervisor in self._everyone:
                supervisor.settled.wait()
            self._settled = True
        self.raise_if_failed()

    def deal(self, source: Hashable, wanted: Supervisor | None = None) -> Supervisor:
        """Whose queue a call goes to. The caller takes its mark off `dealt` when the call has ended."""
        with self._lock:
            self.raise_if_failed()
            if len(self.supervisors) == 1:
                chosen = self.supervisors[0]
            elif wanted and wanted in self.supervisors:
                chosen = wanted
            else:
                able = [each for each in self.supervisors if not each.recovering] or self.supervisors
                loads = {each: Load(len(each.dealt), self.ring.counts[each.index][COST] / 1e9) for each in able}
                chosen = self._scheduler.deal(loads, source)
            chosen.dealt.append(None)
            return chosen

    def has_peers(self) -> bool:
        return len(self.supervisors) > 1

    def fail(self, error: VstrtError) -> None:
        """End every worker. As their queues close, the callers that wait get `error`."""
        self.error = self.error or error
        for supervisor in self._everyone:
            supervisor.stop()

    def leave(self, supervisor: Supervisor, reason: VstrtError | None) -> None:
        """A supervisor's last act. Its queue's callers then go to the others, if there are any others."""
        with self._lock:
            self.supervisors.remove(supervisor)
            if not self.supervisors:
                self.error = self.error or reason or VstrtError("no worker is left")
                self.memory.close()
            elif reason and not self.error:
                log.warning("%s; that worker is retired, and the rest go on", reason)
            self.ring.counts[supervisor.index][CLOSED] = 1

    def hand_on(self, heir: "Pool") -> None:
        """Close, but give the workers to a pool that has not started, if it runs on the same devices."""
        mine, its = self.job.options, heir.job.options
        if (mine.backend, mine.device) == (its.backend, its.device) and not any(it.idle for it in heir._everyone):
            for supervisor in self._everyone:
                supervisor.release()
            for supervisor in self._everyone:
                supervisor.thread.join(_RELEASE_SECONDS)
        self.close()
        for old, new in zip(self._everyone, heir._everyone, strict=False):
            if not old.thread.is_alive():
                new.idle += old.idle

    def close(self) -> None:
        """End the workers, and wait for that. A forked copy of the host leaves them alone."""
        if os.getpid() != self._owner:
            return
        self.fail(VstrtError("the filter was closed"))
        # On a supervisor's thread this is the garbage collector, perhaps with locks held that others need.
        if not threading.current_thread().name.startswith("vstrt-supervisor"):
            for supervisor in self._everyone:
                supervisor.thread.join(10)
