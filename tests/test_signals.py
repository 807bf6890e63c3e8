import numpy as np
import pytest

from bf_segment.errors import InputError
from bf_segment.signals import Expected, open_signals
from tests.test_annotations import SAVED

VALUES = [[1.5, -2], [0.25, 1e-3], [7, 8]]
TABLES = {
    "bare": "1.5,-2\n0.25,1e-3\n7,8\n",
    "header": "x,y\n1.5,-2\n0.25,1e-3\n7,8\n",
    "pandas": ",x,y\n0,1.5,-2\n1,0.25,1e-3\n2,7,8\n",
    "timed": "Time (s),x,y\n5.0,1.5,-2\n5.1,0.25,1e-3\n5.2,7,8\n",
    "dated": "x,y,timestamp\n1.5,-2,2024-01-05 23:59:59.9\n0.25,1e-3,2024-01-06 00:00:00\n7,8,2024-01-06 00:00:00.1\n",
}


def read(tmp_path, text, **expected):
    (tmp_path / "a.csv").write_bytes(text.encode())
    return open_signals(tmp_path / "a.csv", Expected(**expected)).read()


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("kind", TABLES)
def test_tables_as_people_save_them(tmp_path, kind, saved):
    np.testing.assert_array_equal(read(tmp_path, SAVED[saved](TABLES[kind]), fps=10), np.float32(VALUES))


def test_whitespace_trailing_delimiters_and_columns_by_name(tmp_path):
    np.testing.assert_allclose(read(tmp_path, "   1.5   -2\n  0.25 1e-3\n7 8"), VALUES)
    np.testing.assert_allclose(read(tmp_path, TABLES["header"].replace("\n", ",\n")), VALUES)
    np.testing.assert_allclose(read(tmp_path, TABLES["timed"], columns=("Y", "x")), np.fliplr(VALUES))
    np.testing.assert_allclose(read(tmp_path, TABLES["timed"].replace("y\n", "y\ns,m,mm\n")), VALUES)
    assert read(tmp_path, "0,1,2\n5,6,7.5\n").tolist() == [[5, 6, 7.5]]


@pytest.mark.parametrize(("other", "value"), [("0,125", 0.125), ("2,5", 2.5), ("1234,567", 1234.567)])
def test_one_sure_decimal_comma_settles_the_others(tmp_path, other, value):
    found = read(tmp_path, f"x;y\n998;{other}\n1,002;7\n")
    np.testing.assert_array_equal(found, np.float32([[998, value], [1.002, 7]]))


def test_faster_rows_are_sampled_by_looking_back(tmp_path):
    text = "t,x\n" + "".join(f"{i / 25:.2f},{i}\n" for i in range(11))
    assert read(tmp_path, text, fps=10).ravel().tolist() == [0, 2, 5, 7, 10]


@pytest.mark.parametrize(
    ("text", "expected", "words"),
    [
        ("1,oops,3\n4,5,6\n", {}, "line 1: 'oops'"),
        ("x,y\n#DIV/0!,2\n3,4\n5,6\n", {}, "line 2: '#DIV/0!'"),
        ("time,sensor,value\n,door,on\n1,door,off\n", {"fps": 1}, "line 2: it has no time"),
        ("x,y,z\n1,2,(2.5)\n3,4,4.5-\n", {}, r"line 2: '\(2.5\)' is not a number"),
        ('x,y,z\n1,2,"1,234.5"\n3,4,"2,345.5"\n', {}, "line 2: '1,234.5' is not a number"),
        ("x;y;z\n1;2;1.234,5\n3;4;2.345,5\n", {}, "line 2: '1.234,5' is not a number"),
        ("1;2;1 234 567\n3;4;2 345 678\n", {}, "line 1: '1 234 567' is not a number"),
        ('x\ty\n1\t998\n2.5\t"1,002"\n', {}, "line 3: '1,002' seems to have a thousands mark"),
        ("x;y\n0,5;-1.000\n2,5;-998\n", {}, "line 2: '-1.000' seems to have a thousands mark"),
        ("time\tx\n0.5\t998\n1.0\t1,002\n", {"fps": 2}, "line 3: '1,002' seems to have a thousands mark"),
        ("frame,x\ninf,1\n2,2\n3,3\n", {}, "line 2: its time is past the limit"),
        ("1,2\n3,4,5\n", {}, "line 2: has 3 cells"),
        ("1,2\n", {"width": 3}, "2 values a frame, but 3"),
        ("x,y\n1,2\n", {"columns": ("x", "z")}, "no column 'z'"),
        ("t,x\n" + "".join(f"{i},1\n" for i in range(9)), {"fps": 10}, "fallen behind the 10 a second"),
        ("x,y\n", {}, "no rows of numbers"),
        ("time,sensor\n1,door\n", {}, "--fps"),
        ("time,sensor,value\n1,door,ajar\n", {"fps": 1}, "line 2: the value 'ajar'"),
        ("time,sensor\n1,door\n2,Door\n", {"fps": 1}, "'door' and 'Door' one sensor"),
        ("time,sensor,value\n1e8,door,on\n", {"fps": 1}, "line 2: its time is outside"),
        ("time,sensor,value\n2,door,on\n1,tap,on\n2,door,off\n", {"fps": 1}, "line 4: 'door' has two values"),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, text, expected, words):
    with pytest.raises(InputError, match=f"a.csv.*{words}"):
        read(tmp_path, text, **expected)


def test_an_event_log_is_sampled_whatever_its_order_or_repeats(tmp_path):
    rows = ["0.2,door,ON", "0.4,door,OFF", "1,heat,20.5", "2.5,door,open", "3.5,heat,21"]
    wanted = [[0, 0], [1, 20.5], [0, 20.5], [1, 20.5], [1, 21]]
    for order in rows, rows[::-1], rows + rows[:2]:
        assert read(tmp_path, "\n".join(["time,sensor,value", *order]), fps=1).tolist() == wanted
    absent = read(tmp_path, "\n".join(["time,sensor,value", *rows]), fps=1, columns=("tap", "door"))
    assert absent.tolist() == [[0, 0], [0, 1], [0, 0], [0, 1]]
    pulses = "timestamp,sensor\n2024-01-01T10:00:00,door\n2024-01-01T10:00:02,door\n"
    assert read(tmp_path, pulses, fps=1).ravel().tolist() == [1, 0, 1]


def test_arrays_in_either_orientation_and_their_faults(tmp_path):
    path, values = tmp_path / "a.npy", np.arange(12).reshape(4, 3)
    for stored in values, values.T, np.asfortranarray(values).astype(">f8"):
        np.save(path, stored)
        np.testing.assert_array_equal(open_signals(path, Expected(3)).read(), values)
    with path.open("wb") as file:  # a sparse file, so that nothing is written
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": (10**8 + 1, 3)})
        file.truncate(file.tell() + 3 * (10**8 + 1))
    with pytest.raises(InputError, match="past the limit"):
        open_signals(path, Expected(3))
    faults = {
        "either axis": np.eye(3),
        "frames x columns": np.ones(3),
        "not a .npy array": np.array([[{}]]),
        "3 values": np.eye(2),
    }
    for words, stored in faults.items():
        np.save(path, stored)
        with pytest.raises(InputError, match=words):
            open_signals(path, Expected(3)).read()
