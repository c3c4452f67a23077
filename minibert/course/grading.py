"""Grade a class: grades.csv, feedback for each student, and a summary."""

import os
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from minibert.course.assignment import Assignment, Task, checked_seed, find_assignment
from minibert.course.checking import Check, checks_of, run_checks
from minibert.course.grade_folder import GIVEN, GradeFolder, file_name
from minibert.course.results import Feedback, Grades, Outcome, rounded
from minibert.course.roster import matched, own_id, read_roster
from minibert.course.running.source import Source
from minibert.course.submissions import Submission, choose_source, files_under, find_submissions
from minibert.data.files import PathLike
from minibert.messages import MinibertError, listed, printable, progress, quoted

_COLUMNS = {"student", "name", "status", "score", "max_score", GIVEN, "total", "notes"}


@dataclass
class Graded:
    submission: Submission
    status: str  # "graded", "duplicate", "unreadable" or "missing"
    source: Source | None
    feedback: Feedback
    notes: list[str]  # for the instructor


def grade(
    name: PathLike,
    submissions: PathLike,
    output: PathLike,
    *,
    roster: PathLike | None = None,
    seed: int = 0,
    jobs: int | None = None,
) -> Grades:
    """Grade a folder, or a zip, of submissions, all on the inputs of one `seed`.

    With a `roster`, students who sent nothing are listed too. Grading again into the same `output`
    keeps the points that the instructor has typed into grades.csv.
    """
    assignment, output = find_assignment(name), Path(output).expanduser()
    export = Path(submissions).expanduser()
    seed = checked_seed(seed)
    if jobs is not None and jobs < 1:
        raise MinibertError(f"--jobs must be at least 1, not {jobs}.")
    if output.resolve().is_relative_to(export.resolve()):
        raise MinibertError(f"{output} is inside {export}; give an --output folder beside it.")
    checks, folder = checks_of(assignment, hidden=True), GradeFolder(output, assignment.name)
    found = find_submissions(files_under(export), assignment)
    if not found:
        raise MinibertError(f"{export} holds no submissions: no folder, zip, .py or .ipynb.")
    if roster is not None:
        found = matched(found, read_roster(Path(roster).expanduser()))
    found.sort(key=lambda submission: submission.id.casefold())

    pool = ThreadPoolExecutor(jobs or min(os.cpu_count() or 1, 4))
    try:
        results = pool.map(lambda one: grade_one(assignment, checks, one, seed), found)
        graded = list(progress(results, total=len(found), desc="Grading", unit=" students"))
    finally:
        pool.shutdown(cancel_futures=True)
    _note_twins(graded)
    rows = [_row(one, given) for one, given in zip(graded, folder.points_for(found))]
    grades = Grades(assignment.name, seed, output, rows, _hardest_first(graded))
    named = {file_name(one.submission.id): one for one in graded}
    texts = {f"feedback/{name}.txt": f"{one.feedback!r}\n" for name, one in named.items()}
    texts |= {f"work/{name}.py": one.source.text for name, one in named.items() if one.source}
    folder.write(grades, texts)
    return grades


def grade_one(
    assignment: Assignment,
    checks: dict[Task, Check],
    submission: Submission,
    seed: int,
    user: str | None = None,
) -> Graded:
    source, status, notes = None, "missing", ["Nothing was submitted."]
    if any(file.parts[-1] for file in submission.files):
        source, status, notes = choose_source(submission.files, assignment)
    if source is None:
        zeros = tuple(Outcome._of(task, 0, "There is no work to check.") for task in checks)
        feedback = Feedback(assignment.name, seed, zeros)
    else:
        student = own_id(source.student, submission) if submission.id else source.student
        if assignment.personal and student != source.student:
            notes.append(
                f"The file was started for {quoted(source.student or 'nobody')}, "
                f"but is graded as the work of {quoted(student)}."
            )
        feedback = run_checks(assignment, checks, source, seed, student, user)
    feedback = replace(feedback, notes=(*notes, *feedback.notes))
    return Graded(submission, status, source, feedback, [*submission.notes, *feedback.notes[:3]])


def _note_twins(graded: list[Graded]) -> None:
    authors = defaultdict(list)
    for one in graded:
        if one.source and one.feedback.score:
            authors[one.source.text].append(one)
    for twins in authors.values():
        for one in twins if len(twins) > 1 else ():
            others = (twin.submission.id for twin in twins if twin is not one)
            one.notes.append(f"The same file as {listed(others, 3)}.")


def _row(one: Graded, given: float | None) -> dict[str, Any]:
    feedback = one.feedback
    return {
        "student": printable(one.submission.id),
        "name": printable(one.submission.name),
        "status": one.status,
        "score": feedback.score,
        "max_score": feedback.max_score,
        GIVEN: given,
        "total": rounded(feedback.score + (given or 0)),
        **{t.name + "_task" * (t.name in _COLUMNS): t.score for t in feedback.tests},
        "notes": printable(" ".join(one.notes)),
    }


def _hardest_first(graded: list[Graded]) -> list[dict[str, Any]]:
    """Among those whose work could be read."""
    tasks = [
        {
            "name": tests[0].name,
            "max_score": tests[0].max_score,
            "mean": sum(test.score for test in tests) / len(tests),
            "passed": sum(test.status == "passed" for test in tests) / len(tests),
        }
        for tests in zip(*(one.feedback.tests for one in graded if one.source))
    ]
    return sorted(tasks, key=lambda task: (task["passed"], task["mean"] / (task["max_score"] or 1)))
