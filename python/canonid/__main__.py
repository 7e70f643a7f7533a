"""The `canonid` command."""

import signal
import sys

from canonid._native import run_command


def main() -> None:
    # Python's handler only sets a flag, which the native code would never look at.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(run_command(["canonid", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
