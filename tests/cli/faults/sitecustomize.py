"""Loaded into every process of a command under test. Makes something happen just before one file operation."""

import json
import multiprocessing
import os
import signal
import sys
import time

EVENT, PATH_PART, ACTION = json.loads(os.environ["FAULT"])


def act(event, arguments):
    if event != EVENT or not any(PATH_PART in str(argument).replace("\\", "/") for argument in arguments[:2]):
        return
    parent = multiprocessing.parent_process()
    kill = getattr(signal, "SIGKILL", signal.SIGTERM)
    if ACTION == "kill":
        for pid in [parent.pid, os.getpid()] if parent else [os.getpid()]:
            os.kill(pid, kill)
    elif ACTION == "crash" and parent:
        os.kill(os.getpid(), kill)
    elif ACTION == "hang" and parent:
        time.sleep(600)
    elif ACTION == "interrupt" and parent:
        os.killpg(0, signal.SIGINT)  # as a terminal does; the command was given a process group of its own
        time.sleep(600)
    elif ACTION == "full":
        raise OSError(28, "No space left on device")


# A shell's background job, which pytest may be, hands down that Ctrl-C is ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(act)
