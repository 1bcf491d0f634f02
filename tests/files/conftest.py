import pytest

from streamnb.files import Layout, SampleFile
from streamnb.settings import settings_from


@pytest.fixture
def opened(tmp_path):
    """Saves text or bytes as a file, and opens it with the given layout and `[samples]` settings.

    Without content, it opens what is there.
    """
    files = []

    def open_file(content, name="data", samples=None, **layout):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        files.append(SampleFile(path, settings_from({"samples": samples or {}}), Layout(**layout)))
        return files[-1]

    yield open_file
    for file in files:
        file.__exit__()


@pytest.fixture
def read(opened):
    """Each row by its line: its values, or the cause for which it is refused."""

    def rows(content, **options):
        file = opened(content, **options)
        found = {}
        for block in file.blocks():
            problems = file.decode(block).problems
            for row, line in enumerate(block.lines.tolist()):
                found[line] = problems[row].message if row in problems else block.row(row)
        return found

    return rows
