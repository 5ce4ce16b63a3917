"""The `cohawkes` command."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Sequence

from .arguments import make_parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command. Every failure is one line on standard error, and a non-zero status."""
    options = make_parser().parse_args(argv)
    try:
        from . import commands  # after parsing, so that --help does not wait for pandas

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            getattr(commands, options.command)(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (ValueError, TypeError, OSError, ImportError, MemoryError) as error:
        _say(f"error: {error or type(error).__name__}")
        return 1
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    return 0


def _say(message: str) -> None:
    print("cohawkes:", " ".join(message.splitlines()), file=sys.stderr)
