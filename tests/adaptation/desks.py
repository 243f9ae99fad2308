"""`farfield label`, in a process of its own for a browser, or in this one for plain requests."""

import io
import json
import multiprocessing
import os
import sys
import threading
import uuid
from concurrent.futures import Future
from contextlib import contextmanager
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

from farfield.cli import main

if sys.platform == "linux":  # Each desk is forked from a process that has imported the libraries.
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


class Tab:
    """The requests that the desk's page makes."""

    def __init__(self, address):
        self.address = address

    def ask(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        with build_opener(ProxyHandler({})).open(self.address + path, data, 60) as answer:
            return json.load(answer)

    def label(self, names, asked="", seen=None):
        """Give each row its class, from the state that the page has `seen`."""
        seen = seen or self.ask("state")
        others = self.ask("gallery?name=unsure&start=0&size=200")["items"]
        items = {item["row"]: item for item in [*others, *seen["queue"], *seen["labels"]]}
        same = {"purpose": "train", "revision": seen["revision"], "asked": asked}
        changes = [
            {"base": []} | items[row] | same | {"class": name, "id": uuid.uuid4().hex}
            for row, name in names.items()
        ]
        assert not self.ask("labels", changes)["refused"]


@contextmanager
def tab_at_desk(out):
    """The desk runs in a thread, and finishes when the block does."""
    address = Future()

    def serve():
        try:
            main(["label", str(out), "--port", "0"])
        except BaseException as error:
            address.set_exception(error)

    # Only the main thread may handle signals.
    with patch("webbrowser.open", address.set_result), patch("signal.signal"):
        (thread := threading.Thread(target=serve, daemon=True)).start()
        tab = Tab(address.result(120))
        try:
            yield tab
        finally:
            tab.ask("finish", {})
            thread.join(60)
