"""Arguments, progress and exit codes. Commands import what they need when they run."""

import logging
import os
import sys
import traceback

from auditor.cli.commands import app
from auditor.cli.console import complain
from auditor.errors import AuditorError, describe_fault

INCOMPLETE = 2


def main(arguments: list[str] | None = None) -> None:
    """Python exits with 1 on a crash, which would read as a failed gate; so catch everything."""
    if not os.environ.get("AUDITOR_TRACEBACK"):
        logging.getLogger("distributed.client").disabled = True  # Its failures become one message.
    try:
        app(arguments, prog_name="auditor")
    except Exception as error:
        if os.environ.get("AUDITOR_TRACEBACK"):
            traceback.print_exc()
        complain(_message(error))
        sys.exit(INCOMPLETE)


def _message(error: Exception) -> str:
    if isinstance(error, AuditorError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Lower `batch_size`, or choose fewer `neurons.layers`."
    return f"{describe_fault(error)}. Set AUDITOR_TRACEBACK=1 to see where."
