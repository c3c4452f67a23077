"""The class list: it tells who is missing, and which of a platform's ids is which student."""

import functools
import re
import unicodedata
from pathlib import Path

from minibert.course.submissions import Submission
from minibert.data.names import name_key
from minibert.data.tables import open_table
from minibert.messages import MinibertError, listed, log, quoted

# Headers without their spaces. The first of these that a roster has gives the students' ids.
_IDS = (
    *("studentid", "sisuserid", "sid", "idnumber", "studentnumber", "id", "userid", "username"),
    *("sisloginid", "identifier", "email", "emailaddress"),
)
_NAMES = ("name", "fullname", "studentname", "student")


@functools.lru_cache(maxsize=2**16)
def id_key(text: str) -> str:
    """An id survives a spreadsheet, which drops its leading zeros, and a change of case."""
    text = unicodedata.normalize("NFKC", str(text)).strip().casefold()
    return re.sub(r"^('|participant )?0*(?=.)", "", text)


def own_id(declared: str | None, submission: Submission) -> str:
    """Whose personal starter to grade against: the file's word counts if the id is the sender's."""
    ids = [submission.id, *submission.aliases]
    known = {id_key(form) for text in ids for form in (text, text.partition("@")[0])}
    return declared if declared and id_key(declared) in known else submission.id


def read_roster(path: Path) -> list[Submission]:
    """An empty submission for each student."""
    table = open_table(path, known={*_IDS, *_NAMES})
    # A spreadsheet may save the id 12345 as 12345.0.
    rows = [(r.where, [re.sub(r"^(\d+)\.0+$", r"\1", str(c)) for c in r.cells]) for r in table]
    headers = [[name_key(cell) for cell in cells] for _, cells in rows[:20]]
    known = [len(set(header) & {*_IDS, *_NAMES}) for header in headers]
    fits = [i for i, header in enumerate(headers) if set(header) & {*_IDS, "student"}]
    at = max(fits, key=lambda i: known[i], default=None)  # a title may say "Student" or "Email"
    if at is None and (not rows or any(sum(map(bool, cells)) > 1 for _, cells in rows)):
        raise MinibertError(f"{path} needs a column headed id, or else just one id on each line.")
    header = ["id"] if at is None else headers[at]
    if not set(header) & set(_IDS):
        header[header.index("student")] = "id"
    students: dict[str, Submission] = {}
    body = _without_title(rows) if at is None else [r for r in rows[at:] if r[1] != rows[at][1]]
    for where, cells in body:
        row = dict(zip(header, cells))
        ids = [row[column] for column in _IDS if re.search(r"\w", row.get(column, ""))]
        if ids:  # Canvas adds rows that are no student's
            if id_key(ids[0]) in students:
                raise MinibertError(f"{where}: the id {quoted(ids[0])} is there twice.")
            parts = row.get("firstname", ""), row.get("lastname") or row.get("surname", "")
            name = next((row[key] for key in _NAMES if row.get(key)), " ".join(parts).strip())
            students[id_key(ids[0])] = Submission(ids[0], name, ids[1:])
    if not students:
        raise MinibertError(f"{path} lists no students.")
    return list(students.values())


def _without_title(rows: list[tuple[str, list[str]]]) -> list[tuple[str, list[str]]]:
    """Above a bare list of ids, which have no spaces, lines that have some are a title."""
    spaced = [" " in id_key(cells[0]) for _, cells in rows]
    count = spaced.index(False) if False in spaced else 0
    if any(spaced[count:]):
        return rows
    for where, cells in rows[:count]:
        log.warning(f"{where}: taking {quoted(cells[0])} for a title.")
    return rows[count:]


def matched(submissions: list[Submission], roster: list[Submission]) -> list[Submission]:
    """The roster's students with their files, by id or else by name; then any strangers."""
    owners = [_owner_by_id(submission, roster) for submission in submissions]
    unclaimed = [student for student in roster if not any(student is owner for owner in owners)]
    nameless = [one for one, owner in zip(submissions, owners) if owner is None]
    strangers = []
    for submission, owner in zip(submissions, owners):
        namesakes = _called_like(submission, unclaimed)
        if owner is None and len(namesakes) == len(_called_like(submission, nameless)) == 1:
            owner = namesakes[0]
        if owner:
            owner.files += submission.files
            owner.notes += submission.notes
            owner.aliases += [submission.id, *submission.aliases]
        else:
            submission.notes.append("Not on the roster.")
            strangers.append(submission)
    return roster + strangers


def _owner_by_id(submission: Submission, roster: list[Submission]) -> Submission | None:
    for text in submission.id, *submission.aliases:
        found = [one for one in roster if id_key(text) in map(id_key, [one.id, *one.aliases])]
        if len(found) > 1:  # one student's number in one column is another's in another
            if len(named := _called_like(submission, found)) != 1:
                raise MinibertError(
                    f"The id {quoted(text)} fits {listed(one.id for one in found)} on the roster; "
                    "remove the roster's columns of ids that the submissions do not use."
                )
            return named[0]
        if found:
            return found[0]
    return None


def _called_like(submission: Submission, students: list[Submission]) -> list[Submission]:
    """The name "Lee, Ann" is also "Ann Lee", and Canvas's "leeann"."""

    def forms(name: str) -> set[str]:
        words = re.findall(r"\w+", id_key(name))
        return {"".join(words[at:] + words[:at]) for at in range(len(words))}

    return [student for student in students if forms(student.name) & forms(submission.name)]
