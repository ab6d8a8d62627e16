import pytest

from wildnav_data.reconstruct.tum import read_tum
from wildnav_format.errors import SourceError

CLEAN = "0.0 1.5 2 3 0 0 0 1\n0.5 2.5 2 3 0 0.6 0 0.8\n1.0 3.5 2 3 0 0 0 1\n"
COUNTED = "0 1 2 3 0 0 0 1\n1 2 2 3 0 0 0 1\n3 3 2 3 0 0 0 1\n"


@pytest.fixture
def read(tmp_path):
    def read(text, rate_hz=None, offset_s=0.0):
        (tmp_path / "p.txt").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_tum(tmp_path / "p.txt", rate_hz, offset_s, duration_s=10)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff# ground truth\r\n\r\n" + CLEAN.replace("\n", "  \r\n"),
        "My walk\ntimestamp,tx,ty,tz,qx,qy,qz,qw\n" + CLEAN.replace(" ", ", ").replace("\n", ",,\n"),
        CLEAN.replace(" ", ";").replace(".", ","),
        CLEAN.replace(" ", "\t").replace(".", ","),
        "".join(reversed(CLEAN.splitlines(True))) + CLEAN,
        "0.2 nan nan nan nan nan nan nan\n0.3 0 0 0 0 0 0 0\n0.4,,,,,,,\n0.6 inf 2 3 0 0 0 1\n" + CLEAN,
        CLEAN + "1.5 4.5 2",
        '"0","1,5",2,3,0,0,0,1\n"0,5","2,5",2,3,0,"0,6",0,"0,8"\n1,"3,5",2,3,0,0,0,1\n',
        '"' + CLEAN.replace("\n", '"\n"')[:-1],
        "# format: timestamp tx ty tz qx qy qz qw\n" + CLEAN,
        "T (s);X (m);Y (m);Z (m);QW;QX;QY;QZ\n0;1,5;2;3;1;0;0;0\n0,5;2,5;2;3;0,8;0;0,6;0\n1;3,5;2;3;1;0;0;0",
        "# t x y z q_w q_x q_y q_z\n0 1.5 2 3 1 0 0 0\n0.5 2.5 2 3 0.8 0 0.6 0\n1 3.5 2 3 1 0 0 0",
        "t,tx,ty,tz,qx,qy,qz,qw,notes\n" + CLEAN.replace(" ", ",").replace("\n", ",checked\n", 1),
    ],
)
def test_a_file_as_people_save_it(read, text):
    poses = read(text)
    assert poses.t.tolist() == [0, 0.5, 1]
    assert poses.centres[:, 0].tolist() == [1.5, 2.5, 3.5]
    assert poses.quaternions[1].tolist() == [0, 0.6, 0, 0.8]


def test_a_counter_is_timed_by_its_value_and_not_by_its_row(read):
    assert read(COUNTED, rate_hz=5, offset_s=2).t == pytest.approx([2, 2.2, 2.6])


@pytest.mark.parametrize(
    ("text", "given", "message"),
    [
        ("", {}, "holds no trajectory"),
        ("0 nan 0 0 0 0 0 1\n" * 3, {}, "holds no trajectory"),
        ("0.1 0 0 0 1 1 2 3\n0.2 0 0 0 1 1 2 3\n", {}, "unit quaternion"),
        ("1 0 0 0 0 1 0 0 0 0 1 0\n" * 3, {}, "12 columns on line 1"),
        (CLEAN.replace("2.5", "two"), {}, "'0.5 two .*' on line 2"),
        (CLEAN.replace("1.5", "(1.5)"), {}, "on line 1"),
        ("#ns,p_x,p_y,p_z,q_RS_w [],q_RS_x [],q_RS_y [],q_RS_z []\n" + CLEAN, {}, "qw first on line 1"),
        (CLEAN + CLEAN.replace(" 3 ", " 4 "), {}, "two poses for t = 0"),
        (b"\x93NUMPY\x01\x00", {}, "not UTF-8"),
        (COUNTED, {}, "give how many make a second as poses_rate_hz"),
        (CLEAN, {"rate_hz": 5}, "leave poses_rate_hz empty"),
        (COUNTED, {"rate_hz": 0.2}, "a pose only every"),
        ("1305031102.25 0 0 0 0 0 0 1\n1305031102.5 1 0 0 0 0 0 1", {}, "set poses_offset_s to -1305031102.250"),
    ],
)
def test_a_bad_file_is_named_with_its_remedy(read, text, given, message):
    with pytest.raises(SourceError, match=rf"its pose file p\.txt .*{message}"):
        read(text, **given)
