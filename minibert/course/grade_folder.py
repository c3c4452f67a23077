"""The output of `grade`. Grading into it again loses nothing that the instructor has typed."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from minibert.checkpoints.small_files import read_object
from minibert.course.assignment import FORMAT, require_format
from minibert.course.results import Grades, rounded
from minibert.course.roster import id_key
from minibert.course.submissions import Submission
from minibert.data.files import atomic, write_json, write_text
from minibert.data.names import name_key
from minibert.data.spreadsheet import write_table
from minibert.data.tables import open_table
from minibert.messages import MinibertError, listed, log, quoted

GIVEN = "instructor_points"


class GradeFolder:
    """Make one before grading: it refuses a folder of another assignment's grades."""

    def __init__(self, path: Path, assignment: str) -> None:
        self._path, self._record = path, path / "grading.json"
        before = read_object(self._record) or {"format": FORMAT, "assignment": assignment}
        require_format(self._record, before.get("format"))
        if before.get("assignment") != assignment:
            raise MinibertError(
                f"{path} holds the grades of {quoted(before.get('assignment'))}; choose another "
                "--output folder."
            )
        self._hashes: dict[str, str] = before.get("hashes", {})  # of the files as we wrote them
        self._given = _points_given(path / "grades.csv")

    def points_for(self, students: Sequence[Submission]) -> list[float | None]:
        """What was typed in for each. A roster may have changed the id that a student goes by."""
        left = dict(self._given)
        points = [left.pop(id_key(student.id), None) for student in students]
        for index, student in enumerate(students):
            for alias in student.aliases:
                if points[index] is None:
                    points[index] = left.pop(id_key(alias), None)
        if left:
            log.warning(f"The {GIVEN} of {listed(left)} fit nobody now; see the earlier table.")
        return points

    def write(self, grades: Grades, texts: Mapping[str, str]) -> None:
        for name, text in {**texts, "summary.txt": f"{grades!r}\n"}.items():
            path = self._path / name
            edited = path.is_file() and _hash(path.read_bytes()) != self._hashes.get(name)
            write_text(path, text, keep_old=edited)
            self._hashes[name] = _hash(text.encode())
        with atomic(self._path / "grades.csv", keep_old=True) as scratch:
            table = scratch.with_suffix(".csv")
            write_table(table, grades.students)
            table.replace(scratch)
        record = {"format": FORMAT, "assignment": grades.assignment, "hashes": self._hashes}
        write_json(self._record, record)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _points_given(path: Path) -> dict[str, float]:
    """What the instructor has typed into an earlier grades.csv."""
    if not path.exists():
        return {}
    rows, points, given = list(open_table(path)), {}, name_key(GIVEN)
    if not rows:
        return {}
    keys = [[name_key(cell) for cell in row.cells] for row in rows]
    at = next((i for i, names in enumerate(keys) if {given, "student"} <= {*names}), None)
    if at is None:
        raise MinibertError(
            f"{path} has no columns student and {GIVEN}, so points typed into it would be lost; "
            "restore its header, or move the file away."
        )
    for row in rows[at + 1 :]:
        cells = dict(zip(keys[at], map(str, row.cells)))
        if cells.get(given) and "student" in cells:
            if not re.fullmatch(r"[-+]?\d*[.,]?\d+", cells[given]):
                raise MinibertError(f"{row.where}: {GIVEN} is {quoted(cells[given])}, no number.")
            points[id_key(cells["student"])] = rounded(float(cells[given].replace(",", ".")))
    return points


def file_name(student: str) -> str:
    """The id, if every system allows a file of that name; else something like it, and unique."""
    safe = re.sub(r"[^\w@.-]|^[.-]|\.$", "_", student)[:50]
    if safe == student and not re.match(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", safe, re.I):
        return safe
    return f"_{safe}-{hashlib.sha256(student.encode(errors='replace')).hexdigest()[:8]}"
