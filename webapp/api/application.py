"""The API's root object, with its routers and exception handlers."""

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from ninja import NinjaAPI, Swagger
from ninja.operation import Operation

from ml_core import __version__
from ml_core.errors import UserError
from webapp.accounts.access import API_NAMESPACE, VIEWER, allow
from webapp.api.auth import VIEWER_AUTH
from webapp.api.routers import (
    configs,
    corpora,
    curves,
    jobs,
    outside,
    projects,
    results,
    snapshots,
    studies,
    study_files,
)
from webapp.core.edit_conflicts import EditConflict
from webapp.jobs.inference_client import InferenceNotReady

OPERATION_ID_PREFIX = "webapp_api_routes_"


class VokenlabApi(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        """Return an id that is independent of the view's module, as generated clients use it."""
        return OPERATION_ID_PREFIX + operation.view_func.__name__


api = VokenlabApi(
    title="Vokenlab",
    version=__version__,
    description=(
        "Create a token on your account page, and send it as `Authorization: Bearer TOKEN`. "
        "A rejected request has status 4xx, and a body with `detail` and, if one is at fault, "
        "`field`."
    ),
    auth=VIEWER_AUTH,
    urls_namespace=API_NAMESPACE,
    docs=Swagger({"deepLinking": False, "defaultModelsExpandDepth": -1}),
    docs_decorator=allow(get=VIEWER),
)
api.add_router("", corpora.router)
api.add_router("", configs.router)
api.add_router("", studies.router)
api.add_router("", study_files.router)
api.add_router("", outside.router)
api.add_router("", results.router)
api.add_router("", snapshots.router)
api.add_router("", projects.router)
api.add_router("", jobs.router)
api.add_router("", curves.router)


@api.exception_handler(UserError)
def handle_user_error(request: HttpRequest, error: UserError) -> HttpResponse:
    status = 409 if isinstance(error, EditConflict) else 400
    return api.create_response(request, {"detail": str(error), "field": error.field}, status=status)


@api.exception_handler(PermissionDenied)
def handle_permission_denied(request: HttpRequest, error: PermissionDenied) -> HttpResponse:
    return api.create_response(request, {"detail": str(error)}, status=403)


@api.exception_handler(InferenceNotReady)
def handle_inference_not_ready(request: HttpRequest, error: InferenceNotReady) -> HttpResponse:
    response = api.create_response(request, {"detail": str(error)}, status=409)
    response["Retry-After"] = "1"
    return response
