import pytest

from jaxesn.io import read_table


@pytest.fixture
def read(tmp_path):
    """Reads text or bytes as a data file."""

    def read(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read
