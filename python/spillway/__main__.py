"""Hands this process over to the `spillway` command that comes with the package."""

import os
import signal
import sys

from spillway._command import COMMAND


def main() -> None:
    # Python ignores these, and the command and its children would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(COMMAND, ["spillway", *sys.argv[1:]])


if __name__ == "__main__":
    main()
