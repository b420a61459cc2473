import os
import pty
import subprocess
import termios
from contextlib import suppress


def on_terminal(argv, env, on_output=lambda shown: None):
    """Runs a command on a pseudo-terminal, and returns its exit status and all that it showed."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (50, 120))
    process = subprocess.Popen(argv, env=env, stdin=theirs, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # how a terminal says that the other end has closed
        while chunk := os.read(ours, 4096):
            shown += chunk
            on_output(shown.decode(errors="replace"))
    os.close(ours)
    return process.wait(), shown.decode()
