"""Snapshots of a population: a table with a column of times, whose rows aren't followed from one time to the next.

Rows of successive snapshots are chained by optimal transport, and each chain is joined by a cubic spline (after Rohbeck
et al., Multi-Marginal Flow Matching, ICLR 2025). The flow learns the splines' velocity, and its time is the data's.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fmrun.conditions.condition import Condition, Request, Values
from fmrun.conditions.examples import read_rows
from fmrun.data.dataset import Dataset
from fmrun.data.messages import listed
from fmrun.data.tables.column import find_column
from fmrun.errors import UserError, require
from fmrun.flow.couplings import ExactTransport
from fmrun.flow.flow import Cond
from fmrun.seeds import uniform_by_key

MOST_SNAPSHOTS, FEWEST_ROWS = 100, 5
CHAINED_AT_ONCE, MOST_CHAINS = 512, 32_768


@dataclass(kw_only=True)
class Snapshots(Condition):
    column: str
    noise: Annotated[float, Field(ge=0)]
    times: list[float] = field(default_factory=list)
    modality: Any = field(default=None, repr=False)

    accepts = ("at", "given")
    why_no_density = "A flow through snapshots starts from real rows, whose density isn't known."

    @property
    def needs(self) -> dict[str, Any]:
        unused = dict.fromkeys(("source", "coupling", "interpolant", "target", "weighting"))
        chosen = {"objective": {"name": "dynamics"}, "codec": {"name": "scaled"}, "time": {"name": "uniform"}}
        return unused | chosen | {"precondition": False}

    @property
    def inputs(self) -> dict[str, int]:
        return {}

    @property
    def index(self) -> int:
        columns = self.modality.codec.columns
        if (index := find_column(columns, self.column)) is None:
            raise UserError(
                f"The table has no column {self.column!r}. Name its times with condition.column: {listed(columns)}."
            )
        return index

    def fit(self, data: Dataset, device: torch.device) -> dict[str, Any]:
        times, counts = np.unique(data.x[data.train, self.index], return_counts=True)
        require(data.x.shape[1] > 1, f"The table has nothing but its times, {self.column!r}.")
        require(
            2 <= len(times) <= MOST_SNAPSHOTS,
            f"Snapshots need 2 to {MOST_SNAPSHOTS} different times, and {self.column!r} has {len(times):,}.",
        )
        few = [f"{time:g}" for time in times[counts < FEWEST_ROWS]]
        require(not few, f"A snapshot needs {FEWEST_ROWS} training rows, and {self.column}={listed(few)} has fewer.")
        return {"times": times.tolist()}

    def of_examples(self, data: Dataset, device: torch.device) -> Values:
        """Each example stands for a random point of a chain, from its own side of the split if that has every time."""
        from scipy.interpolate import CubicSpline

        weights = CubicSpline(self.clock(np.array(self.times)), np.eye(len(self.times)), bc_type="natural")
        is_held_out = np.zeros(len(data.x), bool)
        is_held_out[data.test] = all(map(len, self.snapshots(data, data.test)))
        chains = cache(lambda held_out: self.chains(data, data.test if held_out else data.train))

        def lookup(keys: np.ndarray) -> Cond:
            choice, t = uniform_by_key(keys, 2).T
            knots = chains(bool(is_held_out[keys % len(data.x)].all()))
            knots = knots[(choice * len(knots)).astype(int)]
            state, velocity = ((torch.from_numpy(weights(t, order))[..., None] * knots).sum(1) for order in (0, 1))
            clock = torch.from_numpy(t).float()
            return {
                "state": state.float(),
                "velocity": velocity.float(),
                "clock": clock,
                "blur": torch.full_like(clock, self.noise),
            }

        return Values(np.asarray, lookup, varies_over=len(data.x))

    def chains(self, data: Dataset, rows: np.ndarray) -> Tensor:
        """(chains, snapshots, columns) in model space. Every snapshot's rows are used about equally often."""
        random, snapshots = np.random.default_rng(0), self.snapshots(data, rows)
        groups = min(MOST_CHAINS, 2 * max(map(len, snapshots))) // CHAINED_AT_ONCE + 1
        clouds: list[Tensor] = []
        for snapshot in snapshots:
            count = groups * CHAINED_AT_ONCE
            order = np.concatenate([random.permutation(snapshot) for _ in range(count // len(snapshot) + 1)])[:count]
            cloud = self.encoded(data.x[order])
            if clouds:
                pairs = zip(cloud.split(CHAINED_AT_ONCE), clouds[-1].split(CHAINED_AT_ONCE), strict=True)
                cloud = torch.cat([ExactTransport()(later, earlier, {}) for later, earlier in pairs])
            clouds.append(cloud)
        return torch.stack(clouds, 1)

    def for_scoring(self, data: Dataset, device: torch.device) -> Values:
        """A row is predicted at its own time."""
        times = data.x[:, self.index]
        self.require_within(times, "The data's times")
        return self.from_neighbours(data, lambda rows: times[rows])

    def from_data(self, request: Request, data: Dataset, device: torch.device) -> Values:
        if request.at is None:
            return self.for_scoring(data, device).in_order(data.shuffled())
        times = self.asked_times(request)
        return self.from_neighbours(data, lambda i: times[i % len(times)])

    def from_neighbours(self, data: Dataset, times: Callable[[np.ndarray], np.ndarray]) -> Values:
        """Samples start from rows of the last snapshot before their time. Those of the first come from the second."""
        snapshots = self.snapshots(data, data.shuffled())
        require(all(map(len, snapshots)), f"The data lacks some of the model's snapshots: {listed(self.times)}.")

        def starts(examples: np.ndarray) -> np.ndarray:
            before = abs(np.searchsorted(self.times, times(examples)) - 1)
            places = uniform_by_key(examples, 1)[:, 0]
            return data.x[[snapshots[k][int(u * len(snapshots[k]))] for k, u in zip(before, places, strict=True)]]

        return self.values(starts, times)

    def requested(self, request: Request, device: torch.device) -> Values | None:
        if request.given is None:
            return None
        x, times = read_rows(request.given, self.modality.codec.columns), self.asked_times(request)
        self.require_within(x[:, self.index], "The times of given=")
        values = self.values(lambda i: x[i // len(times) % len(x)], lambda i: times[i % len(times)])
        return replace(values, count=len(x) * len(times))

    def values(self, starts: Callable[[np.ndarray], np.ndarray], times: Callable[[np.ndarray], np.ndarray]) -> Values:
        def lookup(keys: np.ndarray) -> Cond:
            first, last = self.clock(starts(keys)[:, self.index]), self.clock(times(keys))
            return {"clock": torch.tensor(first).float(), "duration": torch.tensor(last - first).float()}

        def given(keys: np.ndarray) -> np.ndarray:
            """The time, and all of a row that is asked for at its own."""
            x = starts(keys).astype(np.float64)
            x[x[:, self.index] != times(keys)] = np.nan
            x[:, self.index] = times(keys)
            return x

        return Values(np.asarray, lookup, given=given, starts=lambda i: self.encoded(starts(i)))

    def asked_times(self, request: Request) -> np.ndarray:
        times = np.array(self.times[-1:] if request.at is None else request.at, np.float64).ravel()
        require(len(times), "at=[] names no time.")
        self.require_within(times, "at=")
        return times

    def require_within(self, times: np.ndarray, what: str) -> None:
        first, last = self.times[0], self.times[-1]
        outside = [f"{time:g}" for time in np.unique(times) if not first <= time <= last]
        require(
            not outside, f"{what} must lie between the snapshots, from {first:g} to {last:g}, not {listed(outside)}."
        )

    def snapshots(self, data: Dataset, rows: np.ndarray) -> list[np.ndarray]:
        times = data.x[rows, self.index]
        return [rows[times == time] for time in self.times]

    def clock(self, times: np.ndarray) -> np.ndarray:
        """The flow's time, from 0 at the first snapshot to 1 at the last."""
        return (times - self.times[0]) / (self.times[-1] - self.times[0])

    def encoded(self, x: np.ndarray) -> Tensor:
        return self.modality.encode(torch.from_numpy(x))
