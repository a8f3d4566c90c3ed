"""Check a photo from a phone. Nothing of it is stored."""

from base64 import b64encode
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response, UploadFile

from leafwatch.arrays import Pixels
from leafwatch.errors import LeafwatchError
from leafwatch.photos import encode_jpeg, shrink
from leafwatch.pipeline.examination import Examination
from leafwatch_server import advice, catalogue
from leafwatch_server.web.access import CurrentSite
from leafwatch_server.web.render import page

router = APIRouter()

_MODEL_COOKIE = "leafwatch_model"


@router.get("/check")
def form(request: Request, site: CurrentSite) -> Response:
    chosen = request.cookies.get(_MODEL_COOKIE, "any")
    return page(request, "check.html", models=catalogue.manifests(site), chosen=chosen)


@router.post("/check")
def check(
    request: Request,
    site: CurrentSite,
    photo: UploadFile,
    model: Annotated[str, Form()] = "any",
    leaves_across: Annotated[float | None, Form()] = None,
) -> Response:
    asked = {"models": catalogue.manifests(site), "chosen": model}
    try:
        manifest, examination = catalogue.examine(site, model, photo.file.read(), leaves_across)
        overlay = _inline(examination.overlay(1000))
    except LeafwatchError as error:
        return page(request, "check.html", 400, **asked, problem=f"{photo.filename}: {error}")
    response = page(
        request,
        "check.html",
        **asked,
        said=examination.diagnosis,
        manifest=manifest,
        overlay=overlay,
        original=_inline(examination.photo.thumbnail(1000)),
        advice=advice.on(manifest.crop, examination.diagnosis),
        **_working(examination),
    )
    if model.isascii():
        response.set_cookie(_MODEL_COOKIE, model, 365 * 24 * 3600)
    return response


def _working(examination: Examination) -> dict[str, Any]:
    """A published method's steps and numbers, for a region that the verdict rests on."""
    said = examination.diagnosis
    pairs = zip(said.regions, examination.readings, strict=True)
    judged = [(region.label != said.label, reading) for region, reading in pairs if reading]
    if not judged:
        return {"steps": {}, "values": {}}
    _, reading = min(judged, key=lambda pair: pair[0])
    steps = {name: _inline(shrink(pixels, 320)) for name, pixels in reading.steps.items()}
    return {"steps": steps, "values": reading.values}


def _inline(pixels: Pixels) -> str:
    return f"data:image/jpeg;base64,{b64encode(encode_jpeg(pixels, 80)).decode()}"
