"""What the lanes of a warp do together: each offers a value, and then has everyone's."""

from collections.abc import Callable, Iterable
from typing import Any

from minibert_kernels.emulator.bytecode import caller
from minibert_kernels.emulator.numbers import (
    Bool,
    Int32,
    UInt32,
    Undefined,
    cast,
    common_type,
    describe,
    plain,
)
from minibert_kernels.emulator.report import Mistake, uncompilable
from minibert_kernels.emulator.threads import WARP, Wait
from minibert_kernels.emulator.watcher import Watcher

ALL_LANES = 0xFFFFFFFF


def integer(value: Any, role: str) -> int:
    if not isinstance(number := plain(value), int):
        raise uncompilable(f"{describe(value)} as {role}")
    return number


def _mask_of(lanes: Iterable[int]) -> Any:
    return cast(Int32, sum(1 << lane for lane in lanes))  # signed, as Numba has it


class WarpFunctions:
    _watcher: Watcher
    _wait: Callable[[Wait], Any]

    def syncwarp(self, mask: int = ALL_LANES) -> None:
        self._wait(Wait(caller(), "warp", None, integer(mask, "a mask") & ALL_LANES))

    def activemask(self) -> Any:
        return UInt32(
            sum(1 << lane for lane in self._wait(Wait(caller(), "active", orders_memory=False)))
        )

    def lanemask_lt(self) -> Any:
        return UInt32((1 << self._watcher.thread.lane) - 1)

    def shfl_sync(self, mask: int, value: Any, src_lane: int) -> Any:
        return self._shuffle(mask, value, integer(src_lane, "a lane") % WARP)

    def shfl_up_sync(self, mask: int, value: Any, delta: int) -> Any:
        return self._shuffle(mask, value, self._watcher.thread.lane - _distance(delta))

    def shfl_down_sync(self, mask: int, value: Any, delta: int) -> Any:
        return self._shuffle(mask, value, self._watcher.thread.lane + _distance(delta))

    def shfl_xor_sync(self, mask: int, value: Any, lane_mask: int) -> Any:
        return self._shuffle(mask, value, self._watcher.thread.lane ^ _distance(lane_mask))

    def ballot_sync(self, mask: int, predicate: Any) -> Any:
        return _mask_of(lane for lane, vote in self._votes(mask, predicate).items() if vote)

    def all_sync(self, mask: int, predicate: Any) -> Any:
        return Bool(all(self._votes(mask, predicate).values()))

    def any_sync(self, mask: int, predicate: Any) -> Any:
        return Bool(any(self._votes(mask, predicate).values()))

    def eq_sync(self, mask: int, predicate: Any) -> Any:
        return Bool(len(set(self._votes(mask, predicate).values())) == 1)

    def match_any_sync(self, mask: int, value: Any) -> Any:
        offers = self._exchange(mask, own := repr(plain(value)))  # so that NaN matches NaN
        return _mask_of(lane for lane, offer in offers.items() if offer == own)

    def match_all_sync(self, mask: int, value: Any) -> Any:
        same = len(set(self._exchange(mask, repr(plain(value))).values())) == 1
        return cast(Int32, mask if same else 0), Bool(same)

    def _exchange(self, mask: int, value: Any) -> dict[int, Any]:
        mask = integer(mask, "a mask") & ALL_LANES
        return self._wait(Wait(caller(3), "warp", value, mask, orders_memory=False))

    def _votes(self, mask: int, predicate: Any) -> dict[int, bool]:
        return self._exchange(mask, integer(predicate, "a vote") != 0)

    def _shuffle(self, mask: int, value: Any, source: int) -> Any:
        if type(value) is not Undefined:
            plain(value)
            if (kind := common_type(type(value))).name not in _SHUFFLED:
                raise uncompilable(f"a shuffle of {kind.name}; it takes {', '.join(_SHUFFLED)}")
        offers = self._exchange(mask, value)
        if not 0 <= source < WARP:  # off the end, a lane keeps its own
            return value
        if source in offers:
            return offers[source]
        message = f"it uses a shuffle from lane {source}, which has ended or is not in the mask."
        return Undefined(Mistake("uninitialised", message, caller()))


_SHUFFLED = "int32", "int64", "float32", "float64"


def _distance(lanes: Any) -> int:
    return integer(lanes, "a number of lanes") % WARP  # the instruction reads five bits
