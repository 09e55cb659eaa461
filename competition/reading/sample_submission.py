"""A competition's `sample_submission.csv`, which shows the header that it accepts."""

from contextlib import closing, suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from competition.errors import InputError
from competition.reading.input_files import InputFile
from competition.reading.layout import Layout, Reading, plain
from competition.reading.tables import read_table
from competition.runtime.log import inform

USUAL_HEADER = ("test_id", "is_duplicate")
IDS_CHECKED = 100


def submission_header(
    test: object, data: Path | None, ids: pa.Array, encoding: str
) -> tuple[str, str]:
    """Follow a sample that lies with the test file or the data, if it is for these `ids`."""
    places = [_holder_of(test)] if isinstance(test, InputFile) else []
    places += [InputFile(data)] if data else []
    for sample in dict.fromkeys(found for place in places for found in _samples_in(place)):
        header = _header_of(sample, ids, encoding)
        if header is None:
            inform(f"{sample} is not followed, as it is no table of these test ids and one column.")
            continue
        if header != USUAL_HEADER:
            inform(f"The submission gets the header of {sample}: {','.join(header)}.")
        return header
    return USUAL_HEADER


def _holder_of(file: InputFile) -> InputFile:
    """Return the zip or the folder in which a file lies."""
    return InputFile(file.path, file.members[:-1]) if file.members else InputFile(file.path.parent)


def _samples_in(place: InputFile) -> list[InputFile]:
    """Look in a folder or a zip. A sample's own zip may have been unpacked into a folder."""
    with suppress(OSError):  # a folder that may not be listed
        folders = [one for one in place.path.glob("*") if one.is_dir() and _is_sample(one.name)]
        files = [one for within in (place, *map(InputFile, folders)) for one in within.contents()]
        return [one for one in files if _is_sample(one.name)]
    return []


def _is_sample(name: str) -> bool:
    return plain(name.partition(".")[0]) == "samplesubmission"


def _header_of(sample: InputFile, ids: pa.Array, encoding: str) -> tuple[str, str] | None:
    # The header is read as the first row, as its names may be any.
    reading = Reading(encoding, {"id": "1", "label": "2"}, header=False)
    layout = Layout(("id", "label"), reading=reading, keep_others=True)
    with suppress(InputError), closing(read_table(sample, layout)) as blocks:
        columns = next((block.columns for block in blocks), {})
        if len(columns) == 2 and pc.is_in(columns["id"][1:IDS_CHECKED], ids).false_count == 0:
            return columns["id"][0].as_py().strip(), columns["label"][0].as_py().strip()
    return None
