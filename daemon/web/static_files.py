"""The page's own HTML, scripts and styles, which any valid token may read."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

from sightd.daemon.web.errors import ApiError

STATIC_DIR = Path(__file__).parent / "static"


def static_routes() -> list[Route]:
    """Only the files that were there at the start are served, so no request ever names a path."""
    files = {path.relative_to(STATIC_DIR).as_posix(): path for path in STATIC_DIR.rglob("*.*")}

    async def send_file(request: Request) -> Response:
        start_page = "share.html" if request.auth.role == "share" else "index.html"
        path = files.get(request.path_params.get("name", start_page))
        if not path:
            raise ApiError(404, "the page has no such file")
        return FileResponse(path)

    return [Route("/", send_file), Route("/static/{name:path}", send_file)]
