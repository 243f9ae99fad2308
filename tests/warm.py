"""A `python -m` for the tests that need not import torch anew, which is most of a small stage.

A server imports the outside libraries once, and forks for each command. Farfield's own modules are
still imported by each command. Run as a program, this file is that server or its client.
"""

import json
import os
import socket
import sys

LIBRARIES = (
    "av cv2 cvxopt dvc.cli.parser dvc.repo dvc.repo.experiments joblib matplotlib.figure numba "
    "pandas pydantic scipy.optimize scipy.stats sklearn.cluster sklearn.manifold sklearn.svm torch "
    "torchvision transformers.image_processing_utils transformers.models.dinov2.modeling_dinov2"
)


def start(folder):
    """Put a `python` into the folder. Its server ends when this process closes its input."""
    import subprocess

    listener, address = socket.socket(socket.AF_UNIX), str(folder / "socket")
    listener.bind(address)
    listener.listen()
    program = folder / "python"
    program.write_text(f'#!/bin/sh\nexec "{sys.executable}" -IS "{__file__}" "{address}" "$@"\n')
    program.chmod(0o755)
    with listener:
        command = [sys.executable, "-P", __file__, str(listener.fileno())]
        return subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[listener.fileno()])


def ask(address, *arguments):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"!"], [0, 1, 2])
        server.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")
        return int(server.makefile().read())


def serve(descriptor):
    import atexit
    import gc
    import importlib
    import select

    succeeded = []
    atexit.register(lambda: succeeded and skip_teardown())  # The first handler runs last.
    for name in LIBRARIES.split():
        importlib.import_module(name)
    gc.freeze()
    listener = socket.socket(fileno=int(descriptor))
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        client = listener.accept()[0]
        if not os.fork():
            if not (worker := os.fork()):
                become(client)
                return succeeded.append(True)
            client.sendall(str(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1])).encode())
            client.shutdown(socket.SHUT_WR)
            os._exit(0)
        client.close()


def become(client):
    """Run the client's command, in its folder and with its streams and environment."""
    import runpy

    for own, theirs in enumerate(socket.recv_fds(client, 1, 3)[1]):
        os.dup2(theirs, own)
        os.close(theirs)
    arguments, folder, environment = json.loads(client.makefile().readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    if "-P" not in arguments[: arguments.index("-m")]:
        sys.path.insert(0, folder)
    module, *sys.argv[1:] = arguments[arguments.index("-m") + 1 :]
    try:
        runpy.run_module(module, run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        if stop.code:
            raise


def skip_teardown():
    """Unloading the libraries takes longer than a small stage."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    sys.exit((ask if sys.argv[2:] else serve)(*sys.argv[1:]))
