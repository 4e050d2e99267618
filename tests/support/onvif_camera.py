"""An ONVIF camera's SOAP services. Run as a program, it also answers WS-Discovery: do that in a namespace."""

import base64
import hashlib
import re
import socket
import sys
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list
from xml.etree import ElementTree

USERNAME, PASSWORD = "admin", "p@ss w<rd"
STALE_HOST = "stale.invalid"
"""What it says its own host is, as a camera behind NAT would."""
CLOCK_ERROR = timedelta(days=-9000)
PROFILES = {"main": ("H264", 2560, 1440), "sub": ("H264", 640, 360), "web": ("JPEG", 320, 240)}

ENVELOPE = """<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
 xmlns:tt="http://www.onvif.org/ver10/schema" xmlns:tds="http://www.onvif.org/ver10/device/wsdl"
 xmlns:trt="http://www.onvif.org/ver10/media/wsdl" xmlns:ter="http://www.onvif.org/ver10/error"
 xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery"><s:Body>{}</s:Body></s:Envelope>"""
REFUSAL = """<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode><s:Value>ter:NotAuthorized</s:Value>
</s:Subcode></s:Code><s:Reason><s:Text>No</s:Text></s:Reason></s:Fault>"""
TIME = """<tds:GetSystemDateAndTimeResponse><tds:SystemDateAndTime><tt:DateTimeType>Manual</tt:DateTimeType>
<tt:DaylightSavings>false</tt:DaylightSavings><tt:UTCDateTime><tt:Time><tt:Hour>{0.hour}</tt:Hour>
<tt:Minute>{0.minute}</tt:Minute><tt:Second>{0.second}</tt:Second></tt:Time><tt:Date><tt:Year>{0.year}</tt:Year>
<tt:Month>{0.month}</tt:Month><tt:Day>{0.day}</tt:Day></tt:Date></tt:UTCDateTime></tds:SystemDateAndTime>
</tds:GetSystemDateAndTimeResponse>"""
CAPABILITIES = """<tds:GetCapabilitiesResponse><tds:Capabilities><tt:Media><tt:XAddr>http://{}:{}/media</tt:XAddr>
</tt:Media></tds:Capabilities></tds:GetCapabilitiesResponse>"""
PROFILE = """<trt:Profiles token="{0}"><tt:Name>{0}</tt:Name><tt:VideoEncoderConfiguration token="e{0}">
<tt:Name>e</tt:Name><tt:UseCount>1</tt:UseCount><tt:Encoding>{1}</tt:Encoding><tt:Resolution>
<tt:Width>{2}</tt:Width><tt:Height>{3}</tt:Height></tt:Resolution><tt:Quality>4</tt:Quality><tt:RateControl>
<tt:FrameRateLimit>15</tt:FrameRateLimit></tt:RateControl></tt:VideoEncoderConfiguration></trt:Profiles>"""
STREAM = """<trt:GetStreamUriResponse><trt:MediaUri><tt:Uri>rtsp://{}:{}/{}</tt:Uri></trt:MediaUri>
</trt:GetStreamUriResponse>"""
MATCH = """<d:ProbeMatches><d:ProbeMatch><d:Scopes>{}</d:Scopes>
<d:XAddrs>http://{}:{}/onvif/device_service</d:XAddrs></d:ProbeMatch></d:ProbeMatches>"""


class OnvifCamera(ThreadingHTTPServer):
    """`login` is "soap" for a WS-Security digest, or "http" for HTTP digest authentication."""

    def __init__(self, host="127.0.0.1", rtsp_port=554, login="soap", redirect=None):
        super().__init__((host, 0), _Handler)
        self.address = f"{host}:{self.server_port}"
        self.rtsp_port, self.login, self.redirect = rtsp_port, login, redirect
        self.requests = 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def server_bind(self):  # without looking up its name
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        camera, now = self.server, datetime.now(UTC) + CLOCK_ERROR
        camera.requests += 1
        request = ElementTree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
        operation = request.find("{*}Body")[0].tag.partition("}")[2]
        if camera.redirect:
            self._answer(307, "", Location=camera.redirect)
        elif operation == "GetSystemDateAndTime":
            self._answer(200, TIME.format(now))
        elif camera.login == "http" and not self._has_http_login():
            self._answer(401, "", **{"WWW-Authenticate": 'Digest realm="cam", nonce="abc", qop="auth"'})
        elif camera.login == "soap" and not _has_soap_login(request, now):
            self._answer(400, REFUSAL)
        elif operation == "GetCapabilities":
            self._answer(200, CAPABILITIES.format(STALE_HOST, camera.server_port))
        elif operation == "GetProfiles":
            profiles = "".join(PROFILE.format(name, *each) for name, each in PROFILES.items())
            self._answer(200, f"<trt:GetProfilesResponse>{profiles}</trt:GetProfilesResponse>")
        else:
            self._answer(
                200, STREAM.format(STALE_HOST, camera.rtsp_port, request.findtext(".//{*}ProfileToken"))
            )

    def log_message(self, *_):
        pass

    def _has_http_login(self):
        def md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        given = parse_keqv_list(
            parse_http_list(self.headers.get("Authorization", "").removeprefix("Digest "))
        )
        secret, resource = md5(USERNAME, "cam", PASSWORD), md5("POST", self.path)
        return given and given["response"] == md5(
            secret, "abc", given["nc"], given["cnonce"], "auth", resource
        )

    def _answer(self, status, body, **headers):
        data = ENVELOPE.format(body).encode() if body else b""
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/soap+xml",
            "Content-Length": len(data),
            **headers,
        }.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)


def _has_soap_login(request, now):
    nonce, created, password = (
        request.findtext(f".//{{*}}{name}", "") for name in ("Nonce", "Created", "Password")
    )
    digest = hashlib.sha1(base64.b64decode(nonce) + created.encode() + PASSWORD.encode()).digest()
    return (
        password == base64.b64encode(digest).decode()
        and abs(datetime.fromisoformat(created) - now).total_seconds() < 30
    )


def answer_discovery(host, port):
    """Among the answers of a broken device, and of one that is no camera."""
    scopes = "onvif://www.onvif.org/name/Front%20door onvif://www.onvif.org/hardware/C100"
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.bind(("", 3702))
        membership = socket.inet_aton("239.255.255.250") + socket.inet_aton(host)
        listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
        print(f"listening on {host}:{port}", flush=True)
        while True:
            probe, sender = listener.recvfrom(65535)
            print("probed", flush=True)
            if re.search(
                r"\bNetworkVideoTransmitter$", ElementTree.fromstring(probe).findtext(".//{*}Types")
            ):
                for answer in "<", MATCH.format("", host, 5357), MATCH.format(scopes, STALE_HOST, port):
                    listener.sendto(ENVELOPE.format(answer).encode(), sender)


if __name__ == "__main__":
    answer_discovery(sys.argv[1], OnvifCamera(sys.argv[1]).server_port)
