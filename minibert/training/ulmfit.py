"""ULMFiT (Howard and Ruder, 2018): fine-tune without forgetting, by going gently on low layers.

Low layers hold what is most general. So each layer learns more slowly than the one above it
("discriminative fine-tuning"), and the layers are thawed one at a time from the top ("gradual
unfreezing"). Its other two ideas are `pretrain` on the task's own text, and a rate that rises
briefly and then falls, which BERT kept.
"""

import re
from collections.abc import Callable, Iterable
from typing import Any

from minibert.parameters import Parameters
from minibert.training.adamw import AdamW, Segment, Step, gradient_norm
from minibert.training.muon import Muon


def levels_below_head(names: Iterable[str]) -> dict[str, int]:
    """0 for the head's parameters, 1 for the top layer's, and so on down to the embeddings'."""
    numbers = {name: re.match(r"encoder\.layer\.(\d+)\.", name) for name in names}
    layers = max((int(match[1]) + 1 for match in numbers.values() if match), default=0)

    def level(name: str) -> int:
        if match := numbers[name]:
            return layers - int(match[1])
        return {"embeddings": layers + 1, "encoder": 1}.get(name.partition(".")[0], 0)

    return {name: level(name) for name in numbers}


class LayerwiseAdamW(AdamW):
    """Each level's rate is `decay` times that of the level above.

    With `thaw_over`, that many updates are cut into a stage for each level: the first trains the
    head alone, and each later one adds a level.
    """

    def __init__(
        self,
        parameters: Parameters,
        *,
        decay: float,
        thaw_over: int,
        rate_of: Callable[[str], float],
        **options: Any,
    ) -> None:
        levels = levels_below_head(parameters)
        super().__init__(
            parameters, rate_of=lambda name: rate_of(name) * decay ** levels[name], **options
        )
        top, stages = min(levels.values()), len(set(levels.values()))
        self._waits = [(levels[name] - top) * thaw_over // stages for name in parameters]

    def gradient_norm(self) -> Any:
        return gradient_norm(
            self.flat.grad, [s for group in self._groups().values() for s in group]
        )

    def update(self, lr: float, gradient_scale: float) -> None:
        with self.flat.edit() as values:
            for updates, segments in self._groups().items():
                step = Step(updates + 1, lr, gradient_scale, *self.betas, self.eps)
                self.apply(values, segments, step)
        self.updates += 1

    def _groups(self) -> dict[int, list[Segment]]:
        """The segments, by how many updates they have had: bias correction starts at the thaw."""
        groups: dict[int, list[Segment]] = {}
        for segment, wait in zip(self.segments, self._waits):
            thawed = segment if self.updates >= wait else segment._replace(rate=0)
            groups.setdefault(max(self.updates - wait, 0), []).append(thawed)
        return groups


class LayerwiseMuon(LayerwiseAdamW, Muon):
    """The same rates and stages, with Muon's step for the matrices."""
