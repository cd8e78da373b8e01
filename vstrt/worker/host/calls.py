"""One call in a short-lived worker, for whatever needs CUDA or a runtime outside a session."""

from collections.abc import Mapping
from typing import Any

from vstrt.errors import VstrtError
from vstrt.worker.host.link import Link, WorkerLostError
from vstrt.worker.host.policy import BUILD_DEADLINE, LEAST_DEADLINE
from vstrt.worker.protocol import CALL


def call_in_worker(
    target: str, *args: object, timeout: float = BUILD_DEADLINE, defaults: Mapping[str, str] | None = None
) -> Any:
    """The result of `target`, which is "module:function". Arguments and result must pickle.

    The call may go `timeout` seconds without logging. Any failure is raised as a `VstrtError`.
    `defaults` are for its environment.
    """
    link = Link(defaults)
    try:
        link.send((CALL, target, args))
        return link.first_answer(timeout, LEAST_DEADLINE)
    except WorkerLostError as lost:
        raise VstrtError(f"the worker for {target.partition(':')[2]} {lost}") from None
    finally:
        link.end()
