"""Draw where the 32 lanes of a warp go in memory."""

from typing import TYPE_CHECKING, Any

from minibert_kernels.emulator.report import Access, Launch
from minibert_kernels.emulator.watcher import BANKS, SECTOR

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BLUE, _ORANGE = "#0072B2", "#E69F00"


def draw_accesses(launch: Launch, *, limit: int = 6) -> "Figure":
    """A panel for each read or write in the source, showing its first request."""
    from matplotlib.figure import Figure

    accesses = launch.accesses[:limit]
    if not accesses:
        raise ValueError("This launch has no counted accesses; get one from emulate().")
    figure = Figure(figsize=(8, 0.4 + 1.7 * len(accesses)), layout="constrained")
    figure.suptitle(f"{launch.kernel}: one warp's first requests", parse_math=False, fontsize=11)
    for axes, access in zip(figure.subplots(len(accesses), squeeze=False)[:, 0], accesses):
        _draw(axes, access)
    return figure


def _draw(axes: Any, access: Access) -> None:
    is_global = access.space == "global"
    if is_global:  # the sectors that are touched, side by side, with eight floats in each
        sectors = sorted({byte // SECTOR for byte in access.first_warp.values()})
        width, cells = 32 / max(len(sectors), 8), range(len(sectors))
        places = {
            lane: (sectors.index(byte // SECTOR) + (byte % SECTOR + 2) / SECTOR) * width
            for lane, byte in access.first_warp.items()
        }
        cost = f"{len(sectors)} sector(s)"
    else:
        words = {byte // 4 for byte in access.first_warp.values()}
        width, cells = 1, range(BANKS)
        places = {lane: byte // 4 % BANKS + 0.5 for lane, byte in access.first_warp.items()}
        cost = f"{max(sum(word % BANKS == bank for word in words) for bank in cells)} turn(s)"
    axes.bar(
        [(i + 0.5) * width for i in cells], 0.25, width, -0.25, color=_ORANGE, edgecolor="white"
    )
    for lane, place in places.items():
        axes.plot(
            [lane + 0.5, place], [1, 0], color=_BLUE, linewidth=0.7, marker="o", markersize=2.5
        )
    verb = "write" if access.write else "read"
    title = f"Line {access.line}: {verb} {access.array} ({access.space} memory), {cost}"
    axes.set_title(title, loc="left", fontsize=10, parse_math=False)
    axes.set(xlim=(0, 32), ylim=(-0.3, 1.1), xticks=[], frame_on=False)
    axes.set_yticks([1, -0.12], ["lanes", "sectors" if is_global else "banks"])
    axes.tick_params(length=0)
