"""An HTTP client that holds every reply to the API's description."""

import http.client
import json
import ssl
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from .contract import check_event, check_reply

FINAL_STATES = ("completed", "failed", "cancelled")
LONG_POLL_S = 30


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self) -> str:
        return self.body.decode()

    @property
    def json(self) -> Any:
        return json.loads(self.body)

    def expect(self, *statuses: int) -> Any:
        """Returns the JSON body, given one of these statuses."""
        assert self.status in statuses, f"status {self.status}, not {statuses}: {self.text}"
        return self.json


@dataclass
class Api:
    """Each call has a connection of its own, so threads may share one Api."""

    port: int
    token: str | None
    host: str = "127.0.0.1"
    tls: ssl.SSLContext | None = None
    timeout: float = 120

    def with_token(self, token: str | None) -> "Api":
        return Api(self.port, token, self.host, self.tls, self.timeout)

    def request(self, method: str, path: str, body: Any = None,
                headers: dict[str, str] | None = None, **query: Any) -> Reply:
        """A body of bytes or str goes as it is; any other as JSON."""
        if query:
            path += ("&" if "?" in path else "?") + urlencode(query, doseq=True)
        if body is not None and not isinstance(body, bytes):
            body = (body if isinstance(body, str) else json.dumps(body)).encode()
        with closing(self._connect()) as connection:
            connection.request(method, path, body, self._headers() | (headers or {}))
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        check_reply(method, path.split("?")[0], reply.status, reply.headers.get_content_type(),
                    reply.body)
        return reply

    def get(self, path: str, **query: Any) -> Reply:
        return self.request("GET", path, **query)

    def post(self, path: str, body: Any = None, **query: Any) -> Reply:
        return self.request("POST", path, body, **query)

    def events(self, path: str, body: Any = None) -> Iterator[tuple[str, Any]]:
        """Yields the name and the JSON data of each server-sent event, until the stream ends."""
        with closing(self._connect()) as connection:
            method = "GET" if body is None else "POST"
            connection.request(method, path, body and json.dumps(body), self._headers())
            response = connection.getresponse()
            assert response.status == 200, response.read()
            check_reply(method, path.split("?")[0], 200, response.headers.get_content_type(), b"")
            name, data = "message", []
            for line in response:
                field, _, value = line.decode().rstrip("\r\n").partition(":")
                if field == "event":
                    name = value.strip()
                elif field == "data":
                    data.append(value)
                elif not line.strip() and data:
                    event = json.loads("\n".join(data))
                    check_event(path.split("?")[0], name, event)
                    yield name, event
                    name, data = "message", []

    def host_info(self) -> Any:
        return self.get("/v1/host").expect(200)

    def ports(self) -> dict[str, Any]:
        """By the name of their device."""
        return {port["device"]: port
                for device in self.host_info()["devices"] for port in device["ports"]}

    def start_test(self, peer: str, **fields: Any) -> Any:
        return self.post("/v1/tests", {"peer": peer, **fields}).expect(202)

    def get_test(self, test_id: str) -> Any:
        return self.get(f"/v1/tests/{test_id}").expect(200)

    def wait_test(self, test_id: str, timeout: float = 180) -> Any:
        return self._wait(f"/v1/tests/{test_id}", timeout)

    def cancel_test(self, test_id: str) -> Any:
        return self.post(f"/v1/tests/{test_id}/cancel").expect(200, 202)

    def run_test(self, peer: str, **fields: Any) -> Any:
        """Returns the test once it has ended, in whichever state."""
        test = self.post("/v1/tests", {"peer": peer, **fields}, wait=LONG_POLL_S).expect(200, 202)
        return test if test["state"] in FINAL_STATES else self.wait_test(test["id"])

    def pass_test(self, peer: str, **fields: Any) -> Any:
        """Like run_test, for a test that must pass."""
        test = self.run_test(peer, **fields)
        assert (test["state"], test["verdict"]) == ("completed", "pass"), (
            f"{fields} ended {test['state']}, {test['verdict']}: {test['error'] or test['checks']}")
        return test

    def run_sweep(self, timeout: float = 300, **fields: Any) -> Any:
        sweep = self.post("/v1/sweeps", fields).expect(202)
        return self._wait(f"/v1/sweeps/{sweep['id']}", timeout)

    def start_acceptance(self, **fields: Any) -> str:
        """Returns its path."""
        return f"/v1/acceptances/{self.post('/v1/acceptances', fields).expect(202)['id']}"

    def wait_acceptance(self, path: str, timeout: float = 600) -> Any:
        return self._wait(path, timeout)

    def run_acceptance(self, **fields: Any) -> Any:
        return self.wait_acceptance(self.start_acceptance(**fields))

    def _wait(self, path: str, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        while True:
            wait = max(1, min(LONG_POLL_S, round(deadline - time.monotonic())))
            job = self.get(path, wait=wait).expect(200, 202)
            if job["state"] in FINAL_STATES:
                return job
            assert time.monotonic() < deadline, f"{path} is {job['state']} after {timeout} s"

    def _connect(self) -> http.client.HTTPConnection:
        if self.tls:
            return http.client.HTTPSConnection(self.host, self.port, timeout=self.timeout,
                                               context=self.tls)
        return http.client.HTTPConnection(self.host, self.port, timeout=self.timeout)

    def _headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}
