"""What the host's process and the simulator's process agree on.

The host sends `(command, *arguments)` on a connection, and gets one reply: a value or a `CheckError`.
"""

from typing import Literal

Command = Literal["write", "read", "wait", "stop"]

PERIOD_NS = 10
# The plusarg that gives the simulator its end of the connection.
CONNECTION_ARGUMENT = "connection_fd"
