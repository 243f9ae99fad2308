"""The desk's server. It listens on loopback alone, and answers only under its random key."""

import secrets
import signal
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import (
    FileResponse,
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
)
from starlette.routing import Route

from farfield.adaptation.galleries import SMALL
from farfield.core.errors import FarfieldError
from farfield.desk.session import RefusedError, Session
from farfield.labels.label import Change, read_purpose
from farfield.pages.rendering import render_page

USUAL_PORT = 8765  # A browser keeps unsent labels by the address, so a restart should reuse it.
_LOOPBACK = "127.0.0.1", "localhost", "::1"
_MOST_TILES, _DESK_SIZE, _MOST_BYTES = 200, 1600, 2**25
_AS_THEY_ARE = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png", ".webp": "webp", ".gif": "gif"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self' data: blob:; script-src 'unsafe-inline'; "
    "style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Desk:
    """Each method named `get_<name>` or `post_<name>` answers the path /<key>/<name>."""

    def __init__(self, session: Session, scratch: Path, stop: Callable[[], None]) -> None:
        self.session, self.scratch, self.stop = session, scratch, stop
        self.key, self._converting = secrets.token_urlsafe(18), threading.Lock()
        self._mapping = threading.Lock()
        paths = "/{key}/", "/{key}/{name}", "/{key}/{name}/{number:int}"
        self.app = Starlette(
            routes=[Route(each, self._answer, methods=["GET", "POST"]) for each in paths]
        )

    async def _answer(self, request: Request) -> Response:
        # Another site's page may send requests here, or point its own name at this address.
        own, host = f"http://{request.headers.get('host')}", request.url.hostname
        has_key = secrets.compare_digest(request.path_params["key"].encode(), self.key.encode())
        if not has_key or host not in _LOOPBACK or request.headers.get("origin", own) != own:
            raise HTTPException(403, "Open the address that `farfield label` printed.")
        name = f"{request.method.lower()}_{request.path_params.get('name', 'page')}"
        if not hasattr(self, name):
            raise HTTPException(404)
        if int(request.headers.get("content-length", 0)) > _MOST_BYTES:
            raise HTTPException(413)
        try:
            given = await request.json() if request.method == "POST" else request
            response = await run_in_threadpool(getattr(self, name), given)
        except (FarfieldError, OSError) as error:
            # The page keeps its labels, and sends them again, unless the desk refuses them.
            response = PlainTextResponse(
                str(error), 400 if isinstance(error, RefusedError) else 503
            )
        except (ValueError, KeyError, TypeError, AttributeError):
            response = PlainTextResponse("the request is malformed", 400)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    def get_page(self, request: Request) -> Response:
        return HTMLResponse(render_page({"live": True, "state": self.session.state()}))

    def get_state(self, request: Request) -> Response:
        if int(request.query_params.get("after", -1)) == self.session.version:
            return Response(status_code=204)
        return JSONResponse(self.session.state())

    def get_gallery(self, request: Request) -> Response:
        shown, name = self.session.shown, request.query_params["name"]
        start, size = (max(0, int(request.query_params[key])) for key in ("start", "size"))
        name = shown.as_fitted(name, self.session.labels)
        rows = shown.rows(name, self.session.labels)
        items = [shown.item(row, name) for row in rows[start : start + min(size, _MOST_TILES)]]
        return JSONResponse({"total": len(rows), "items": items})

    def get_thumbnail(self, request: Request) -> Response:
        return self._picture(request, SMALL, "JPEG")

    def get_picture(self, request: Request) -> Response:
        return self._picture(request, _DESK_SIZE, "JPEG")

    def get_full(self, request: Request) -> Response:
        """Every pixel, in the colours and the orientation of the picture that it replaces."""
        return self._picture(request, 2**15, "PNG")

    def get_map(self, request: Request) -> Response:
        with self._mapping:  # One at a time, so that labels and the next fit get their turn.
            picture = self.session.shown.map(self._number(request), request.query_params["class"])
        if not picture:
            raise HTTPException(404)
        return Response(picture, media_type="image/png")

    def get_original(self, request: Request) -> Response:
        file = self._file(request)
        if kind := _AS_THEY_ARE.get(file.suffix.lower()):
            return FileResponse(file, media_type=f"image/{kind}")
        return self.get_full(request)

    def get_clip(self, request: Request) -> Response:
        from farfield.desk.playing import write_webm  # Images need not wait for the video code.

        file, playable = self._file(request), self.scratch / f"{self._number(request)}.webm"
        with self._converting:
            if not playable.exists():
                write_webm(file, playable)
        return FileResponse(playable, media_type="video/webm")

    def _number(self, request: Request) -> int:
        domains, number = self.session.domains, request.path_params["number"]
        if number >= len(domains.target) + len(domains.source):
            raise HTTPException(404)
        return number

    def _file(self, request: Request) -> Path:
        file = self.session.domains.sample(self._number(request)).file
        if not file or not file.is_file():
            raise HTTPException(404)
        return file

    def _picture(self, request: Request, size: int, kind: str) -> Response:
        if not (picture := self.session.shown.picture(self._number(request), size, kind)):
            raise HTTPException(404)
        return Response(
            picture, 200, {"Cache-Control": "private, max-age=3600"}, f"image/{kind.lower()}"
        )

    def post_labels(self, given: list[dict[str, Any]]) -> Response:
        """When this answers, each change is on the disk or is listed as refused."""
        labeling = self.session.learner.labeling
        changes = [
            Change(
                each["class"].strip(),
                read_purpose(each["purpose"], "the label"),
                row=labeling.matcher.row_of_key(each["key"]),
                path=str(each["path"]),
                sha256=each["key"].partition(" ")[0],
                base=tuple(map(str, each["base"])),
                revision=int(each["revision"]),
                id=str(each["id"]),
                source="the desk",
                origin="the label",
                is_new_class=True,
                asked=str(each.get("asked", "")) if labeling.task.overlaps else "",
                is_whole=True,
            )
            for each in given
        ]
        refused = self.session.change(changes)
        return JSONResponse(self.session.state() | {"refused": refused})

    def post_rename(self, given: dict[str, str]) -> Response:
        self.session.rename(given["from"], given["to"].strip())
        return JSONResponse(self.session.state())

    def post_skip(self, given: dict[str, int]) -> Response:
        self.session.skip(int(given["row"]))
        return Response(status_code=204)

    def post_finish(self, given: object) -> Response:
        summary = self.session.finish()
        self.stop()
        return JSONResponse([f"The files in {self.session.folder.path} are up to date.", *summary])


def serve(folder: Path, port: int | None = None, browser: bool = True) -> list[str]:
    """Run the desk until the user finishes or interrupts it, and return the result's summary."""
    with _listen(port) as listener, tempfile.TemporaryDirectory() as scratch:
        session = Session(folder)
        desk = Desk(session, Path(scratch), lambda: setattr(server, "should_exit", True))
        server = uvicorn.Server(
            uvicorn.Config(desk.app, log_level="warning", timeout_graceful_shutdown=2)
        )
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            print(
                address := f"http://127.0.0.1:{listener.getsockname()[1]}/{desk.key}/", flush=True
            )
            if browser:
                threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
            server.run([listener])
        return session.finish()


def _listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", USUAL_PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        raise FarfieldError(f"port {port} can't be used ({error}): name another") from error
