"""All that the sampler has drawn so far. It is kept in posterior.nc, so a fit can go on later."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from deepirt.training.classical.bkt_nuts import STATISTICS, Round
from deepirt.training.classical.bkt_posterior import Summary

MOST_KEPT = 1000  # draws of each chain; longer chains are thinned, which bounds the memory
GROUP = "sampler"
_NUMBERS = ("answers", "draws", "divergences", "target_accept", "seconds")


def thinning(draws: int) -> int:
    """Of a chain this long, one draw in so many is kept. It is a power of two."""
    return 1 << ((draws - 1) // MOST_KEPT).bit_length()


@dataclass
class Progress:
    answers: int  # that it is fitted on, which tell a fit from its refit
    last: ndarray  # [chains, variables]: where each chain goes on from
    freedom: ndarray  # see `bkt_coordinates`
    target_accept: float
    draws: int = 0  # of each chain, kept or not
    divergences: int = 0
    seconds: float = 0.0
    shown: dict[str, ndarray] = field(default_factory=dict)  # each [chains, kept, ...]
    statistics: dict[str, ndarray] = field(default_factory=dict)  # each [chains, kept]
    means: dict[str, Any] = field(default_factory=dict)

    def add(self, drawn: Round, summary: Summary, total: int) -> None:
        """Takes in a round that has brought each chain to `total` draws."""
        step = thinning(total) // thinning(max(self.draws, 1))
        for kept, new in (self.shown, summary.draws), (self.statistics, drawn.statistics):
            for name, values in new.items():
                earlier = [kept[name][:, step - 1 :: step]] if name in kept else []
                kept[name] = np.concatenate([*earlier, values], axis=1)
        old_share = self.draws / total
        for name, mean in summary.means.items():
            self.means[name] = old_share * self.means.get(name, 0) + (1 - old_share) * mean
        self.last = drawn.points[:, -1].copy()
        self.divergences += drawn.divergences
        self.draws = total

    def as_group(self) -> Any:
        """What the other groups of posterior.nc do not hold, as an xarray Dataset."""
        import xarray

        arrays = {"last": self.last, "freedom": self.freedom}
        arrays |= {f"mean_{name}": np.asarray(mean) for name, mean in self.means.items()}
        variables = {
            name: ([f"{name}_{axis}" for axis in range(values.ndim)], values)
            for name, values in arrays.items()
        }
        return xarray.Dataset(variables, attrs={name: getattr(self, name) for name in _NUMBERS})

    @staticmethod
    def read(path: Path, answers: int) -> "Progress | None":
        """None unless the file holds a sampler's state for so many answers."""
        import arviz

        if not path.exists():
            return None
        with arviz.rc_context({"data.load": "eager"}):  # so that the file is closed again
            stored = arviz.from_netcdf(str(path))
        if GROUP not in stored.groups() or stored[GROUP].attrs["answers"] != answers:
            return None
        state = {name: values.to_numpy() for name, values in stored[GROUP].items()}
        return Progress(
            last=state.pop("last"),
            freedom=state.pop("freedom"),
            means={name.removeprefix("mean_"): mean for name, mean in state.items()},
            shown={name: values.to_numpy() for name, values in stored["posterior"].items()},
            statistics={name: stored["sample_stats"][name].to_numpy() for name in STATISTICS},
            **{name: stored[GROUP].attrs[name].item() for name in _NUMBERS},
        )
