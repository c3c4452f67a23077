"""Run an assignment's checks on one student's work."""

import secrets
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from minibert.backends import use
from minibert.course.assignment import (
    CHECKS,
    HIDDEN,
    IN_BERT,
    Assignment,
    Task,
    checked_seed,
    find_assignment,
)
from minibert.course.results import Feedback, Outcome
from minibert.course.running.borrowing import public_object
from minibert.course.running.source import Source
from minibert.course.running.wire import Failure
from minibert.course.running.work import CannotStart, Session, Work
from minibert.course.starting import started
from minibert.data.files import PathLike
from minibert.data.text_files import require_file
from minibert.messages import MinibertError, listed, printable, quoted
from minibert.randomness import generator

Check = Callable[[Work, np.random.Generator], Any]


def check(
    work: PathLike = ".",
    *,
    seed: int | None = None,
    task: str | None = None,
    assignment: PathLike | None = None,
) -> Feedback:
    """Check the folder that `start` wrote, or one Python file or notebook in it.

    The inputs are new each time, unless you give a `seed`. An instructor names the `assignment`
    to check any file against it, hidden tests included.
    """
    path = Path(work).expanduser()
    if not path.exists():
        raise MinibertError(f"There is no {path}; give the folder that holds your work.")
    if assignment is None:
        chosen, student = started(path if path.is_dir() else path.parent)
    else:
        chosen, student = find_assignment(assignment), None
    seed = secrets.randbelow(10**6) if seed is None else seed
    seed = checked_seed(seed)
    checks = checks_of(chosen, hidden=assignment is not None)
    unchecked = [other for other in chosen.tasks if other not in checks]
    if task is not None:
        if task not in (names := [known.name for known in checks]):
            raise MinibertError(f"There is no check {quoted(task)}; choose from {listed(names)}.")
        checks = {known: function for known, function in checks.items() if known.name == task}
    file = path / chosen.file if path.is_dir() else path
    require_file(file)
    source = Source.of(file.name, file.read_bytes())
    feedback = run_checks(chosen, checks, source, seed, student or source.student)
    notes = list(feedback.notes)
    if unchecked and task is None:
        points, names = sum(t.points for t in unchecked), [t.name for t in unchecked]
        notes.append(f"Another {points:g} points are given at grading, for {', '.join(names)}.")
    if feedback.passed and task is None and (file.parent / IN_BERT).is_file():
        notes.append(f"Now see your code run inside BERT: python {file.parent / IN_BERT}")
    return replace(feedback, notes=tuple(notes))


def checks_of(assignment: Assignment, *, hidden: bool) -> dict[Task, Check]:
    """The hidden ones come last, so that no visible task's output can tell of their inputs."""
    checks = {}
    for file in (CHECKS, HIDDEN) if hidden else (CHECKS,):
        tasks = [t for t in assignment.tasks if not t.manual and t.hidden == (file == HIDDEN)]
        functions = assignment.run(file) if tasks else {}
        for task in tasks:
            if not callable(function := functions.get(f"check_{task.name}")):
                raise MinibertError(
                    f"{assignment.folder / file} must define check_{task.name}(work, rng)."
                )
            for name in task.may_use:
                public_object(name)
            checks[task] = function
    return checks


def run_checks(
    assignment: Assignment,
    checks: dict[Task, Check],
    source: Source,
    seed: int,
    student: str | None,
    user: str | None = None,
) -> Feedback:
    """The checks run here, and the student's code in another process, which never sees a score."""
    files = {name: assignment.folder / name for name in assignment.extra_files}
    session = Session(source, assignment.seconds, assignment.megabytes, user, files)
    try:
        work = Work(session, student)
        tests = tuple(_run(task, checks[task], session, work, seed) for task in checks)
    finally:
        session.close()
    return Feedback(assignment.name, seed, tests, tuple(map(printable, session.notes)))


def _stages(function: Check, work: Work, rng: np.random.Generator) -> Iterator[float]:
    result = function(work, rng)
    if isinstance(result, Iterator):
        result = yield from cast(Generator[float, None, object], result)
    if not (result is None or result is True or result is np.True_):
        raise AssertionError(f"The check returned {result}.")


def _run(task: Task, function: Check, session: Session, work: Work, seed: int) -> Outcome:
    share, problem = 0.0, None
    try:
        session.begin(task.may_use)
        with use("numpy"), np.errstate(all="ignore"):
            for earned in _stages(function, work, generator(seed, task.name)):
                share = min(max(float(earned), 0), 1)
        share = 1
    except CannotStart:
        raise
    except (AssertionError, Failure, MinibertError) as error:
        problem = str(error) or "An assertion of the check failed."
    except Exception as error:
        problem = (
            f"The check could not use your result ({type(error).__name__}: {error}). "
            "Hint: return exactly what the docstring describes."
        )
    if problem and (printed := session.printed()):
        problem += f"\nYour code printed:\n{printed}"
    return Outcome._of(task, share, problem)
