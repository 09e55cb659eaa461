import errno
import os
import tempfile

import pytest

from competition.runtime.scratch import remove_abandoned, scratch_folder
from tests.support import python


@pytest.mark.slow
def test_the_next_run_removes_what_a_kill_left_but_nothing_in_use(tmp_path, monkeypatch):
    script = """
        import os
        from competition.runtime.scratch import scratch_folder
        with scratch_folder() as folder:
            (folder / "questions").write_text("Why?")
            os._exit(0)
    """
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with scratch_folder() as in_use:
        python(script, tmp_path, TMPDIR=str(tmp_path))
        assert list(tmp_path.glob("*/questions"))
        remove_abandoned()
        assert list(tmp_path.glob("qqp-*")) == [in_use]
    assert not in_use.exists()


def test_a_full_temporary_folder_is_named():
    with pytest.raises(OSError, match="TMPDIR"), scratch_folder():
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
