"""Sends Python to the PEs, and merges what they have to say."""

from __future__ import annotations

import contextlib
import io
import marshal
import os
import pickle
import sys
import sysconfig
import traceback
import types
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO, TypeVar

import cloudpickle
import numpy as np

from ..api.array import SymmetricArray
from ..api.per_pe import PerPE
from ..api.team import Team
from ..backends.contract import Status
from ..errors import ArgumentError, LaunchTimeout, PythonError
from ..support.notices import status_line
from ..support.paths import current_folder
from ..support.processes import import_paths
from ..support.wording import name_pes
from ..workers.commands import Settle
from ..workers.interpreter import ArrayPlace, CallResult, Failure, PythonCall
from .launch.arguments import plain
from .supervisor import Outcome, with_recovery_note
from .values import rows_for

if TYPE_CHECKING:
    from ..api.pool import Pool

Thing = TypeVar("Thing", bound=Hashable)


class FunctionCall(NamedTuple):
    function: Callable[..., Any]
    arguments: Sequence[Any]
    named: Mapping[str, Any]


def run_on(
    pool: Pool, pes: Sequence[int], function_call: FunctionCall, timeout: float | None = None
) -> list[Any]:
    """Each of these PEs' values. What they print is shown, whether or not they succeed."""
    with pool.session.turn() as workers, status_line() as show:
        packer = _Packer(pool, function_call)
        workers.ask(Settle())  # or a PE could write to a peer that has not yet zeroed its array
        batches = [[packer.call_for(pe)] if pe in pes else [] for pe in range(pool.pes)]
        outcome = workers.attempt(
            batches,
            timeout,
            lambda seconds, now: show(f"Python after {seconds:.0f} s: {_busy(now)}"),
        )
    results: dict[int, CallResult] = {
        pe: got[0] for pe, got in sorted(outcome.values.items()) if got
    }
    print_merged({pe: result.stdout for pe, result in results.items()}, sys.stdout)
    print_merged({pe: result.stderr for pe, result in results.items()}, sys.stderr)
    _raise_if_failed(outcome, results, timeout)
    return [pickle.loads(results[pe].value) for pe in pes]


def print_merged(texts: Mapping[int, str], file: TextIO) -> None:
    for text, pes in _merged(texts).items():
        file.writelines(f"[{name_pes(pes)}] {line}\n" for line in text.splitlines())


def _merged(things: Mapping[int, Thing]) -> dict[Thing, list[int]]:
    groups: dict[Thing, list[int]] = {}
    for pe, thing in things.items():
        groups.setdefault(thing, []).append(pe)
    return groups


class _Rows(NamedTuple):
    rows: Any


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles a function_call once. What differs from PE to PE is left out, and sent beside it."""

    def __init__(self, pool: Pool, function_call: FunctionCall) -> None:
        super().__init__(file := io.BytesIO())
        self._pool = pool
        self._lent: list[Sequence[Any]] = []
        arguments = [self._marked(value) for value in function_call.arguments]
        named = {name: self._marked(value) for name, value in function_call.named.items()}
        try:
            with _by_value(function_call.function):
                self.dump((function_call.function, arguments, named))
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise ArgumentError(
                f"the function or an argument cannot be sent to the PEs: {error}"
            ) from None
        self._pickled = file.getvalue()

    def call_for(self, pe: int) -> PythonCall:
        identity = {"my_pe": pe, "n_pes": self._pool.pes}
        lent = [each[pe] for each in self._lent]
        return PythonCall(self._pickled, lent, identity, import_paths(), current_folder())

    def persistent_id(self, value: object) -> int | None:
        if isinstance(value, SymmetricArray):
            pointer = value.pointer("")
            if value.pool is not self._pool:
                raise ArgumentError(f"{value} is another pool's. Pass its .numpy() instead.")
            value.lend()
            place = ArrayPlace(pointer.buffer.offset + pointer.start, value.shape, value.dtype)
            self._lent.append([place] * self._pool.pes)
        elif isinstance(value, Team):
            self._lent.append(plain(value, self._pool).tolist())
        elif isinstance(value, _Rows):
            self._lent.append(value.rows)
        else:
            return None
        return len(self._lent) - 1

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.CodeType):  # cloudpickle drops the file that a traceback needs
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)

    def _marked(self, value: Any) -> Any:
        if not isinstance(value, PerPE):
            return value
        return _Rows(rows_for(np.asarray(value), True, self._pool.pes, "an argument"))


@contextlib.contextmanager
def _by_value(function: object) -> Iterator[None]:
    """The user's own module is sent whole: a worker may lack it, or have an older edit of it."""
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    file = getattr(module, "__file__", None) or ""
    libraries = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)))
    is_library = file.startswith(libraries) or "-packages" in file
    if (
        not module
        or not file
        or is_library
        or module.__name__ in cloudpickle.list_registry_pickle_by_value()
    ):
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _busy(statuses: Mapping[int, Status]) -> str:
    return f"still running on {name_pes(_running(statuses))}"


def _running(statuses: Mapping[int, Status]) -> list[int]:
    return [pe for pe, status in statuses.items() if status.state != "finished"]


def _raise_if_failed(
    outcome: Outcome, results: Mapping[int, CallResult], timeout: float | None
) -> None:
    failures = {pe: result.failure for pe, result in results.items() if result.failure}
    reports = [f"{name_pes(pes)}:\n{_formatted(each)}" for each, pes in _merged(failures).items()]
    if outcome.error and not outcome.was_interrupted:
        raise with_recovery_note(outcome.error, outcome.recovery_note)
    if outcome.was_interrupted or _running(outcome.statuses):
        reason = "interrupted" if outcome.was_interrupted else f"stopped after {timeout:g} s"
        heading = f"Python was {reason}, while {_busy(outcome.statuses)}"
        text = "\n".join(filter(None, [heading, *reports, outcome.recovery_note]))
        if outcome.was_interrupted:
            raise KeyboardInterrupt(text)
        raise LaunchTimeout(text, _running(outcome.statuses))
    if failures:
        raise PythonError("on " + "\n\nand on ".join(reports), failures)


def _formatted(failure: Failure) -> str:
    frames: Any = [(*place, text or None) for *place, text in failure.frames]
    return "".join(traceback.StackSummary.from_list(frames).format()) + failure.message
