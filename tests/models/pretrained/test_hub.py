"""A busy hub is asked again, within a limit."""

import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

from competition import InputError
from competition.models.interface import ModelError
from competition.models.pretrained import hub
from tests.support import recipe_for


@pytest.fixture
def local_hub(monkeypatch):
    """Answers with each of its `replies`, a status and a Retry-After, and then with no files."""
    state = SimpleNamespace(replies=[], waits=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, retry_after = state.replies.pop(0) if state.replies else (200, None)
            self.send_response(status)
            if retry_after:
                self.send_header("Retry-After", retry_after)
            self.end_headers()
            self.wfile.write(b'{"id": "someone/model", "siblings": []}')

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        client = huggingface_hub.HfApi(endpoint=f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub, "model_info", client.model_info)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file: f"kept/{file}")
        monkeypatch.setattr(hub, "time", SimpleNamespace(sleep=state.waits.append, time=time.time))
        yield state
        server.shutdown()


def test_it_waits_as_long_as_the_hub_asks(local_hub):
    in_a_minute = formatdate(time.time() + 60, usegmt=True)
    local_hub.replies += [(429, "7"), (503, in_a_minute)]
    assert hub.load_by_name("someone/model", Path) == Path("kept")
    assert local_hub.waits == [7, pytest.approx(50, abs=10)]


@pytest.mark.parametrize(
    ("retry_after", "waits"),
    [("120", [120, 120]), ("3600", []), ("soon", [1, 1, 2, 4, 8, 16, 32, 64, 128])],
)
def test_a_hub_that_stays_busy_stops_even_a_run_that_goes_on_offline(local_hub, retry_after, waits):
    local_hub.replies += [(429, retry_after)] * 20
    with pytest.raises(InputError, match=r"busy \(HTTP 429\).*Try again later"):
        recipe_for("cpu")
    assert local_hub.waits == waits


def test_a_model_that_does_not_exist_is_asked_for_once(local_hub):
    local_hub.replies += [(404, "1")]
    with pytest.raises(ModelError, match="404"):
        hub.load_by_name("someone/model", Path)
    assert not local_hub.waits
