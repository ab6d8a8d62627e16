"""An --episodes list as people and spreadsheets save it."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from wildnav_format.errors import UsageError
from wildnav_format.folder import Folder
from wildnav_format.id_lists import read_ids

A, B, OTHER = "0123456789abcdef-000004", "0123456789abcdef-000120", "fedcba9876543210-000007"


def read(path, text=None):
    if text is not None:
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_ids(*Folder.of_file(str(path)))


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f"\ufeffEpisode ID\r\n\r\n {A.upper()}\xa0\r\n'{B}';;\r\n{A}\r\n",
        f"{A}, {B}\r",
        f"# the hard ones\n{A}  # a dog\n# {OTHER}\n{B}\n",
        f"# episode_id\n{A}  # a dog\n{B}\n",
        f'Hard cases\n\nnearest;"episode_id";ade\n{OTHER};{A};1,5\n;;\n"a;\nb";{B};2\n',
        f",episode_id\n0,{A}\n1,{B}\n,episode_id\n",
        f"Hard cases\nepisode_id\n{A}\n{B}\n",
        f"episode_id\tcity\n{A}\tSão Paulo\n#{OTHER}\tLyon\n{B}\t東京\n",
        f"note,episode_id\n#1,{A}\n#2,{B}\n# ,{OTHER}\n",
    ],
)
def test_spellings_agree(tmp_path, text):
    assert read(tmp_path / "ids.csv", text) == {A, B}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"{A}\n{B[:-1]}", f"line 2 has '{B[:-1]}'"),
        (f"{A},{OTHER},0.5", r"line 1 has '0\.5'.*episode_id column"),
        (f"city,episode_id\nLyon,{A}\n\nLyon,Paris,{B}", "line 4 has 'paris'"),
        (f"city,episode_id\nLyon,{A}\n{B}", "line 3 has no"),
        (f"{A}\n".encode("utf-16"), "not UTF-8"),
        ("episode_id\n", "lists no episode"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path / "ids.txt", text)


def test_parquet_may_be_behind_a_link_and_needs_the_column(tmp_path):
    pq.write_table(pa.table({"episode_id": pa.array([A, None, B]).dictionary_encode()}), tmp_path / "blob")
    (tmp_path / "ids.parquet").symlink_to(tmp_path / "blob")
    assert read(tmp_path / "ids.parquet") == {A, B}
    pq.write_table(pa.table({"id": [A]}), tmp_path / "blob")
    with pytest.raises(UsageError, match="no episode_id column"):
        read(tmp_path / "ids.parquet")
