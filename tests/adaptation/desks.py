"""`farfield label` in a process of its own, forked from one that has imported the libraries."""

import io
import multiprocessing
import os
import sys
from contextlib import contextmanager

from farfield.cli import main

if sys.platform == "linux":
    PROCESSES = multiprocessing.get_context("forkserver")
    PROCESSES.set_forkserver_preload(["farfield.cli", "farfield.desk.server"])
else:
    PROCESSES = multiprocessing.get_context("spawn")


class Printed(io.TextIOBase):
    """Stands in for the desk's standard output."""

    def __init__(self, connection):
        self.write = connection.send


def label(arguments, folder, connection):
    os.chdir(folder)
    sys.stdout = Printed(connection)
    main(["label", *arguments, "--no-browser"])


class Server:
    def __init__(self, arguments, folder):
        self.output, theirs = PROCESSES.Pipe(duplex=False)
        self.process = PROCESSES.Process(target=label, args=(arguments, folder, theirs))
        self.process.start()
        theirs.close()
        self.terminate = self.process.terminate

    def kill(self):
        self.process.kill()
        self.process.join()

    def wait(self):
        self.process.join(60)
        return self.process.exitcode

    def prints(self, text):
        """Raises EOFError if the desk ends without having printed it."""
        while text not in (printed := self.output.recv()):
            pass
        return printed


@contextmanager
def desk(out, port=0, cwd=None):
    """Yields the server and its address."""
    server = Server([str(out), "--port", str(port)], cwd or os.getcwd())
    try:
        yield server, server.prints("http://")
    finally:
        server.kill()
