"""Small kernels with known verdicts, for the emulator and for the real compiler."""

from tests.kernels.samples import arithmetic, lines, right, wrong

SAMPLES = [*right.SAMPLES, *arithmetic.SAMPLES, *wrong.SAMPLES, *lines.SAMPLES]
