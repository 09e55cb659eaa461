import hashlib
import json
import ssl
from urllib.error import URLError

import pytest
from gensim import downloader

from competition import InputError
from competition.reading import vector_download
from competition.reading.vector_sources import DEFAULT_NAME, find_vectors

CONTENT = b"the vectors"


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that stands for gensim-data, with the default vectors and some in two parts."""
    site = tmp_path / "site"
    files = {
        f"{DEFAULT_NAME}/{DEFAULT_NAME}.gz": CONTENT,
        "glove-big/glove-big.gz_00": CONTENT[:3],
        "glove-big/glove-big.gz_01": CONTENT[3:],
    }
    for name, content in files.items():
        (site / name).parent.mkdir(parents=True, exist_ok=True)
        (site / name).write_bytes(content)
        (site / name).with_name("__init__.py").write_text("# gensim's loader")
    models = {
        DEFAULT_NAME: {"parts": 1, "checksum": md5(CONTENT), "file_name": f"{DEFAULT_NAME}.gz"},
        "glove-big": {"parts": 2, "checksum-0": md5(CONTENT[:3]), "checksum-1": md5(CONTENT[3:])},
    }
    (site / "list.json").write_text(json.dumps({"models": models}))
    monkeypatch.setattr(downloader, "BASE_DIR", str(tmp_path / "home"))
    monkeypatch.setattr(downloader, "DOWNLOAD_BASE_URL", site.as_uri())
    monkeypatch.setattr(downloader, "DATA_LIST_URL", (site / "list.json").as_uri())
    return site


@pytest.mark.parametrize("name", [None, "glove-big"])
def test_vectors_download_once_and_again_if_their_file_is_deleted(site, name):
    path = find_vectors(name, None).path
    path.unlink()
    assert find_vectors(name, None).path.read_bytes() == CONTENT
    assert path.with_name("__init__.py").exists()
    (site / "list.json").unlink()
    assert find_vectors(name, None).path == path


def test_a_cut_download_leaves_nothing_behind(site, tmp_path, caplog):
    (site / DEFAULT_NAME / f"{DEFAULT_NAME}.gz").write_bytes(CONTENT[:4])
    assert find_vectors(None, None) is None
    assert "cut short" in caplog.text
    assert not list((tmp_path / "home").iterdir())


def test_the_cause_is_named(site, monkeypatch, caplog):
    with pytest.raises(InputError, match="no vectors of this name"):
        find_vectors("glove-typo", None)
    (site / "list.json").write_text("<html>Log in to this network</html>")
    with pytest.raises(InputError, match="login page"):
        find_vectors("glove-big", None)

    def untrusted(url, timeout):
        raise URLError(ssl.SSLCertVerificationError("certificate verify failed"))

    monkeypatch.setattr(vector_download, "urlopen", untrusted)
    assert find_vectors(None, None) is None
    assert "certificate verify failed" in caplog.text
