"""The ASGI application: the page's files, and the API's routes with their OpenAPI document."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request

from sightd.daemon.web.errors import EXPECTED_ERRORS, ErrorResponse, answer_error
from sightd.daemon.web.middleware import AccessMiddleware
from sightd.daemon.web.routes import (
    cameras,
    clips,
    counts,
    coverage,
    events,
    learning,
    live,
    modes,
    objects,
    rules,
    settings,
    setup,
    shapes,
    status,
    timeline,
    tokens,
    triggers,
    visits,
)
from sightd.daemon.web.routing import PREFIX, VIEWER, new_router
from sightd.daemon.web.services import PageServices, Services
from sightd.daemon.web.static_files import static_routes

ROUTERS = (
    status.router,
    cameras.router,
    setup.router,
    live.router,
    shapes.router,
    learning.router,
    objects.router,
    visits.router,
    clips.router,
    timeline.router,
    triggers.router,
    counts.router,
    coverage.router,
    events.router,
    rules.router,
    modes.router,
    settings.router,
    tokens.router,
)
DESCRIPTION = "Each operation's `x-role` is the least that it needs, of `share`, `viewer` and `admin`."

document_router = new_router("document")


@document_router.get("/openapi.json", openapi_extra=VIEWER)
async def get_document(request: Request, daemon: Services) -> dict[str, Any]:
    """This document."""
    application: FastAPI = request.app
    document = await daemon.disk.run(application.openapi)  # slow the first time
    schemes = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {
        "security": [{"token": []}],
        "components": document["components"] | {"securitySchemes": schemes},
    }


def create_application(services: PageServices) -> FastAPI:
    application = FastAPI(
        title="sightd",
        version=version("sightd"),
        description=DESCRIPTION,
        openapi_url=None,
        separate_input_output_schemas=False,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(EXPECTED_ERRORS, answer_error),
        # Paths hold tokens, which an exporter set up in the environment would send elsewhere.
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
    )
    application.state.services = services
    application.router.routes += static_routes()
    for router in *ROUTERS, document_router:
        application.include_router(
            router, prefix=PREFIX, responses={"4XX": {"model": ErrorResponse, "description": "Refused"}}
        )
    access = services.access
    application.add_middleware(
        AccessMiddleware, access.authenticator, access.streams, services.count_exception
    )
    return application
