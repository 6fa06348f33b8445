"""A script that clears up after a private Ray, however its driver ends.

When a driver is killed, Ray's agents linger for a minute and its folder stays for good. The script's standard input is
a pipe from the driver, which the kernel closes when that dies.
"""

import itertools
import os
import select
import shutil
import sys
from contextlib import suppress

import psutil

_WAITS_S = itertools.chain([0.5] * 40, itertools.repeat(10))  # the agents start in the first seconds


def _ray_processes(driver: psutil.Process, folder: str) -> set[psutil.Process]:
    """The driver's children that were started on Ray's folder, and their descendants."""
    found: dict[int, psutil.Process] = {}
    for process in driver.children(recursive=True):  # parents come first
        with suppress(psutil.Error):
            parent = process.ppid()
            if parent in found or (parent == driver.pid and any(folder in each for each in process.cmdline())):
                found[process.pid] = process
    return {process for process in found.values() if process.pid != os.getpid()}


def main(driver_id: int, folder: str) -> None:
    family: set[psutil.Process] = set()
    with suppress(psutil.Error):
        driver = psutil.Process(driver_id)
        while not select.select([sys.stdin], [], [], next(_WAITS_S))[0]:
            family = {process for process in family if process.is_running()} | _ray_processes(driver, folder)
    for process in family:
        with suppress(psutil.Error):
            process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
