"""Processes, pipes and shared memory: all that differs between POSIX and Windows.

Both forms have the same parts:

- `Channel` carries whole messages both ways. One thread may send while another receives.
- `SharedMemory` has no name in any file system, and goes when its last user does.
- `Process` is a child with a channel. It cannot outlive its host.
- `connect` gives the child's end of the channel, whose `attach` maps memory that came with a message.
"""

import sys

if sys.platform == "win32":
    from vstrt.worker.system.windows import Channel, Process, SharedMemory, connect
else:
    from vstrt.worker.system.posix import Channel, Process, SharedMemory, connect

__all__ = ["Channel", "Process", "SharedMemory", "connect"]
