import pytest

from competition.runtime.cache import Cache
from competition.runtime.files import atomic_write
from tests.support import python


@pytest.mark.slow
def test_a_cache_removes_the_drafts_of_dead_writers_alone(tmp_path):
    script = """
        import os
        from pathlib import Path
        from competition.runtime.files import atomic_write
        with atomic_write(Path("cache/dead")) as draft:
            draft.write_text("half")
            os._exit(0)
    """
    folder = tmp_path / "cache"
    with atomic_write(folder / "alive") as draft:
        draft.write_text("whole")
        python(script, tmp_path)
        (folder / "notes.partial").write_text("mine")
        assert len(list(folder.glob(".*.partial"))) == 2
        Cache(folder)
        assert list(folder.glob(".*.partial")) == [draft]
    assert {path.name for path in folder.iterdir()} == {"alive", "notes.partial"}
