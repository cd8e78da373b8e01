"""The entry point of a worker process."""

import logging
import os
import pkgutil
from typing import NoReturn

from vstrt.errors import VstrtError
from vstrt.log import log
from vstrt.worker.child.channel import Host
from vstrt.worker.protocol import CALL, DONE, LOG, PRELOAD


class _Forwarder(logging.Handler):
    def __init__(self, host: Host) -> None:
        super().__init__()
        self._host = host

    def emit(self, record: logging.LogRecord) -> None:
        self._host.send(LOG, record.name, record.levelno, self.format(record))


def main(address: str) -> NoReturn:
    host, backend = Host(address), None
    log.addHandler(_Forwarder(host))
    log.propagate = False
    with host.reporting_faults():
        try:
            while True:
                level, kind, *arguments = host.inbox.get()
                log.setLevel(level)
                if kind == CALL:
                    host.send(DONE, pkgutil.resolve_name(arguments[0])(*arguments[1]))
                    continue
                from vstrt.backends.select import preload
                from vstrt.worker.child.serve import serve

                if kind == PRELOAD:
                    preload(*arguments)
                else:
                    backend = serve(host, arguments[0], backend)
        except VstrtError as error:
            host.send_error(error)
    os._exit(0)
