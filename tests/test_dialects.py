"""Synthetic tables in the layouts of WISDM, CASAS and Vicon."""

from functools import partial

import numpy as np
import pytest

from bf_segment.errors import InputError
from bf_segment.timeline import read_annotations
from tests.test_clock import NAN, data_set, opened, streamed
from tests.test_columns import corpus_of


def wisdm(stamp_ns):
    rows = [(user, row) for user in (7, 8) for row in range(40)]
    return "".join(f"{u},{'Sitting' if n < 10 else 'Jogging'},{stamp_ns(n)},{n % 7},{-u},0.{n % 3};\n" for u, n in rows)


@pytest.mark.parametrize("header", ["", "user,activity,timestamp,x,y,z\n"])
def test_wisdms_rows_are_recordings_with_their_labels(tmp_path, header):
    text = header + wisdm(lambda row: 5 * 10**13 + 5 * 10**7 * row).replace("0.1;\n", "0.1;")
    corpus = corpus_of(tmp_path, {"sensors/raw.txt": text})
    assert (list(corpus.examples), corpus.expected.columns, corpus.fps) == (["7", "8"], ("x", "y", "z"), 20)
    np.testing.assert_allclose(corpus.examples["8"].features(), [[n % 7, -8, n % 3 / 10] for n in range(40)])
    assert [segment[:3] for segment in corpus.examples["8"].timeline.segments] == [
        (0, 10, "Sitting"),
        (10, 40, "Jogging"),
    ]


@pytest.mark.parametrize("ending", ["", ",", ",;", ";,"])
def test_wisdms_user_and_time_are_no_inputs_however_its_rows_end(tmp_path, ending):
    signals = opened(tmp_path, wisdm(lambda row: 5 * 10**13 + 5 * 10**7 * row).replace(";", ending), recording="7")
    assert (signals.columns, signals.fps) == (("x", "y", "z"), 20)
    np.testing.assert_allclose(signals.read(), [[n % 7, -7, n % 3 / 10] for n in range(40)])


def test_stamps_that_cannot_be_trusted_may_be_ignored(tmp_path):
    files = {"sensors/raw.txt": wisdm(lambda row: 5 * 10**13 + 5 * 10**7 * (row % 25))}
    with pytest.raises(InputError, match=r"line 26: its time stamp goes back.*--time-column none"):
        corpus_of(tmp_path, files)
    corpus = corpus_of(tmp_path, time_column="none", fps=20)
    assert corpus.examples["7"].features()[:, 0].tolist() == [row % 7 for row in range(40)]


def test_wisdms_rows_are_known_where_the_first_stamp_is_0(tmp_path):
    files = {"sensors/raw.txt": wisdm(lambda row: row and 5 * 10**13 + 5 * 10**7 * row)}
    corpus = corpus_of(tmp_path, files, time_column="none", fps=20)
    assert (list(corpus.examples), corpus.expected.columns) == (["7", "8"], ("x", "y", "z"))


CASAS = """\
2024-01-05 07:00:00.0 M001 ON
2024-01-05 07:00:01\tT002\t21.5\tMake tea begin
2024-01-05 07:00:03.0   M001 OFF Make tea end
2024-01-05 07:00:04.0 D003 OPEN Leave_Home begin
2024-01-05 07:00:06.0 D003 CLOSE Leave_Home end
"""


@pytest.mark.parametrize("header", ["", "date time sensor value activity mark\n"])
def test_a_casas_log_has_events_and_marks_its_activities(tmp_path, header):
    corpus = corpus_of(tmp_path, {"sensors/home.txt": header + CASAS}, fps=1)
    wanted = [[0, 1, 0], [0, 1, 21.5], [0, 1, 21.5], [0, 0, 21.5], [1, 0, 21.5], [1, 0, 21.5], [0, 0, 21.5]]
    assert corpus.expected.columns == ("D003", "M001", "T002")
    assert corpus.examples["home"].features().tolist() == wanted[:6]
    assert [s[:3] for s in corpus.examples["home"].timeline.segments] == [(1, 3, "Make tea"), (4, 6, "Leave_Home")]
    assert streamed(header + CASAS, 1, corpus.expected.columns)[0].tolist() == wanted
    assert len(read_annotations(tmp_path / "sensors/home.txt")["home"]().intervals) == 2


@pytest.mark.parametrize("text", ["10:00:00,door,ON\n", "10:00:00,door,ON\n10:00:01,heat,21.5\n", "a,b,1\n"])
def test_another_table_of_text_is_told_to_get_a_header(tmp_path, text):
    with pytest.raises(InputError, match=r"mostly text.*add a first line that names its columns"):
        opened(tmp_path, text, fps=1)


MARKERS = "Trajectories\n100\n,,Ann:LASI,,Ann:RASI,,\nFrame,Sub Frame,X,Y,X,Y\n,,mm,mm,mm,mm\n"
MARKERS += "351,0,1.5,2,3,4\n352,0,,,5,6\n353,0\n354,0,7,8,9,1\n\n"
DEVICES = "Devices\n1000\n,,Plate - Force,\nFrame,Sub Frame,Fx,Fy\n,,N,N\n1,0,1,2\n1,1,3,2\n2,0,,\n2,1,2,6\n\n"


def test_vicons_sections_have_their_rates_and_names(tmp_path):
    markers, wanted = opened(tmp_path, MARKERS), [[1.5, 2, 3, 4], [NAN, NAN, 5, 6], [NAN] * 4, [7, 8, 9, 1]]
    assert (markers.fps, markers.columns, markers.start.frame) == (100, ("LASI X", "LASI Y", "RASI X", "RASI Y"), 351)
    np.testing.assert_array_equal(markers.read(), wanted)
    np.testing.assert_array_equal(streamed(MARKERS.replace("Ann", "Bob"), 100, markers.columns)[0], wanted)
    devices = opened(tmp_path, DEVICES)
    assert (devices.fps, devices.columns) == (1000, ("Plate - Force Fx", "Plate - Force Fy"))
    np.testing.assert_array_equal(devices.read(), [[1, 2], [3, 2], [NAN, NAN], [2, 6]])
    with pytest.raises(InputError, match="line 11: a second table, Trajectories, begins"):
        opened(tmp_path, DEVICES + MARKERS).read()
    assert opened(tmp_path, "Objects\n3\n1\n2\n1\n").read().ravel().tolist() == [3, 1, 2, 1]


def vicon(section, rate, rows):
    """Half a second from the cameras' frame 351, with the frame's place in it as the value."""
    lines = (f"{351 + row * 50 // rows},0,{row * 50 // rows % 7}\n" for row in range(rows))
    return f"{section}\n{rate}\n,,Ann:LASI\nFrame,Sub Frame,X\n,,mm\n" + "".join(lines)


def test_numbered_rows_keep_the_rate_that_their_file_states(tmp_path):
    markers, wanted = vicon("Trajectories", 100, 50), [row % 7 for row in range(0, 50, 2)]
    halved = data_set(tmp_path, markers, "start_frame,end_frame,label\n351,371,a\n371,401,b\n", fps=50).examples["a"]
    assert halved.features().ravel().tolist() == wanted
    assert [segment[:3] for segment in halved.timeline.segments] == [(0, 10, "a"), (10, 25, "b")]
    frames, told = streamed(markers, 50, ("LASI X",))
    assert (frames.ravel().tolist(), told) == (wanted, [])
    for read in partial(opened, tmp_path), partial(streamed, columns=("LASI X",)):
        with pytest.raises(InputError, match="has 100 rows a second"):
            read(markers, fps=200)


def test_vicons_markers_line_up_with_a_faster_device_and_labels_count_their_frames(tmp_path):
    (tmp_path / "sensors/P1").mkdir(parents=True)
    files = {
        "sensors/P1/forces.csv": vicon("Devices", 1000, 500),
        "sensors/P1/markers.csv": vicon("Trajectories", 100, 50),
        "annotations/P1.csv": "start_frame,end_frame,label\n351,371,a\n371,401,b\n",
    }
    example = corpus_of(tmp_path, files).examples["P1"]
    assert example.features().tolist() == [[row // 10 % 7] * 2 for row in range(500)]
    assert [segment[:3] for segment in example.timeline.segments] == [(0, 200, "a"), (200, 500, "b")]
