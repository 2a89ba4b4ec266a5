"""Tells srun's tasks from the processes that only inherit their variables."""

import os
import pathlib
import sys


def _is_batch_script(task: int) -> bool:
    """sbatch hands a job the variables of the step that submitted it."""
    return b"/slurm_script\0" in pathlib.Path(f"/proc/{task}/cmdline").read_bytes()


def _takes_typed_commands(task: int) -> bool:
    """A shell gives each typed command a process group of its own, and a script does not."""
    if not os.readlink(f"/proc/{task}/fd/0").startswith("/dev/pts/"):
        return False
    return os.getpgid(task) != os.getpgrp() or hasattr(sys, "ps1")


def runs_alone() -> bool:
    """Whether no other task runs this program, whatever the step's variables say.

    Under `srun --pty` only task 0 has the terminal, and the others' shells end at once.
    SLURM_PTY_PORT alone does not show it, since the steps started from that shell inherit it.
    """
    if os.environ.get("SLURM_PROCID") != "0":
        return False
    has_terminal = "SLURM_PTY_PORT" in os.environ
    try:
        task = int(os.environ.get("SLURM_TASK_PID", ""))
        return _is_batch_script(task) or (has_terminal and _takes_typed_commands(task))
    except (OSError, ValueError):
        return has_terminal
