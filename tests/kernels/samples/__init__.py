"""Small kernels with known verdicts, for the emulator and for the real compiler."""

from tests.kernels.samples import arithmetic, joins, lines, right, wrong

SAMPLES = [*right.SAMPLES, *arithmetic.SAMPLES, *joins.SAMPLES, *wrong.SAMPLES, *lines.SAMPLES]
