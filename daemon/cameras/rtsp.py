"""Opening an RTSP stream, and finding the true reason when that fails."""

import errno
import re
import socket
import time
from contextlib import ExitStack

import av
from av.container import InputContainer

from sightd.daemon.cameras.http_client import STATUS_REASONS
from sightd.daemon.cameras.sources import NO_PROBING, Source
from sightd.daemon.cameras.tls import (
    describe_socket_error,
    ffmpeg_tls_options,
    tls_context,
    untrusted_certificate,
)
from sightd.models.errors import SightdError
from sightd.pipeline.video import open_container

OPEN_TIMEOUT_S = 5
UDP_BUFFER_BYTES = 4 << 20


def open_rtsp(source: Source, read_timeout: float, *, audio: bool) -> InputContainer:
    """Over TCP, which loses no packets; over UDP if the camera offers nothing else."""
    assert source.remote
    options = NO_PROBING | {"allowed_media_types": "video+audio" if audio else "video"}
    transports = ["tcp", "udp"]
    if source.remote.scheme == "rtsps":
        options |= ffmpeg_tls_options(source)
        transports = ["tcp"]
    options["buffer_size"] = str(UDP_BUFFER_BYTES)
    while True:
        options["rtsp_transport"] = transports.pop(0)
        started = time.monotonic()
        try:
            timeout = OPEN_TIMEOUT_S, read_timeout
            return open_container(source.url, container_options=options, timeout=timeout)
        except av.FFmpegError as error:
            if time.monotonic() - started >= OPEN_TIMEOUT_S:
                raise SightdError(f"no answer with video within {OPEN_TIMEOUT_S} s") from None
            if not (transports and _may_refuse_transport(error)):
                raise SightdError(_explain(source, error, options)) from None  # `error` quotes the password


def _may_refuse_transport(error: av.FFmpegError) -> bool:
    """Cameras answer 461, another 4xx status, or with another transport, which is "invalid data"."""
    other_answers = av.HTTPBadRequestError | av.HTTPOtherClientError | av.InvalidDataError
    return error.errno == errno.EPROTONOSUPPORT or isinstance(error, other_answers)


def _explain(source: Source, error: av.FFmpegError, options: dict[str, str]) -> str:
    match error:
        case av.HTTPUnauthorizedError():
            return _explain_refused_login(source)
        case av.HTTPForbiddenError():
            return STATUS_REASONS[403]
        case av.HTTPNotFoundError():
            return STATUS_REASONS[404]
        case av.HTTPError() | av.InvalidDataError() if _has_only_audio(source, options):
            return "it has no video track"
        case av.InvalidDataError() | av.EOFError():
            return "it does not answer with a video stream: check the port, scheme and path"
        case OSError(errno=errno.EPROTONOSUPPORT):
            return "the camera sends this stream neither over TCP nor over UDP (461)"
        case OSError(errno=errno.EIO):
            return _explain_io_error(source)
    reason = str(error.strerror)
    return reason[:1].lower() + reason[1:]


def _has_only_audio(source: Source, options: dict[str, str]) -> bool:
    """Asked for video alone, such a stream has nothing to play, and the camera answers with any error."""
    options = options | {"allowed_media_types": "video+audio", "rtsp_transport": "tcp"}
    try:
        with open_container(source.url, container_options=options, timeout=OPEN_TIMEOUT_S) as container:
            return not container.streams.video
    except av.FFmpegError:
        return False


def _explain_io_error(source: Source) -> str:
    """FFmpeg gives one error for an unknown name, a bad certificate and a hang-up."""
    try:
        _describe(source)
    except OSError as error:
        return describe_socket_error(error)
    if source.url.startswith("rtsps:") and source.verify_tls:
        return untrusted_certificate("FFmpeg refuses it")
    return "the camera closed the connection"


def _explain_refused_login(source: Source) -> str:
    try:
        digests = re.findall(r"(?im)^WWW-Authenticate: *Digest .*", _describe(source))
    except OSError:
        digests = []
    if digests and re.search(r'(?i)algorithm="?SHA', digests[-1]):  # FFmpeg answers the last one
        return "the camera wants a SHA-256 digest login, which FFmpeg lacks: set its RTSP digest to MD5"
    return STATUS_REASONS[401]


def _describe(source: Source) -> str:
    """The start of the camera's answer to a request without a login."""
    assert source.remote
    host, port = source.remote.address
    with ExitStack() as stack:
        connection = stack.enter_context(socket.create_connection((host, port), OPEN_TIMEOUT_S))
        if source.remote.scheme == "rtsps":
            connection = stack.enter_context(
                tls_context(source).wrap_socket(connection, server_hostname=host)
            )
        request = f"DESCRIBE {source.remote.without_login} RTSP/1.0\r\nCSeq: 1\r\n\r\n"
        connection.sendall(request.encode())
        return connection.recv(8192).decode(errors="replace")
