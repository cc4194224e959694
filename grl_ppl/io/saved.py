"""A netCDF file that names its kind and its format's version, and shows if it is damaged."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from grl_ppl.errors import InputError
from grl_ppl.io.files import require_size, unpacked
from grl_ppl.io.sources import read_apart
from grl_ppl.io.writing import staged, write_netcdf

MOST_BYTES = 4 * 2**30


class SavedFile(NamedTuple):
    """One kind of such file."""

    kind: str
    version: int
    """The one that is written."""
    origin: str
    """Where a user gets such a file."""
    oldest: int = 1
    """The first version that was released. It and every later one are read."""

    def save(self, dataset: xr.Dataset, path: Path) -> None:
        """Checksums turn a damaged file into an error instead of different numbers."""
        marked = dataset.assign_attrs(format=f"grl_ppl {self.kind}", format_version=self.version)
        sums = {name: {"fletcher32": True, "zlib": True} for name in marked if marked[name].size}
        with staged(path.parent) as scratch:
            write_netcdf(marked, scratch / path.name, encoding=sums)

    def load[T](self, path: Path, restore: Callable[[xr.Dataset], T]) -> T:
        """`restore` raises a ValueError, or fails to find something, if the content is unusable."""
        with read_apart():  # It may be saved again in the same place.
            content = unpacked(path, MOST_BYTES)
        unusable = InputError(
            f"{path}: this is not a saved {self.kind}, or it is damaged. Give {self.origin}."
        )
        try:
            with xr.open_dataset(content, engine="h5netcdf", create_default_indexes=False) as data:
                require_size(str(path), data.nbytes, MOST_BYTES)
                data.load()
        except InputError:
            raise
        except OSError, RuntimeError, LookupError, ValueError:
            raise unusable from None
        if data.attrs.get("format") != f"grl_ppl {self.kind}":
            raise unusable
        if (version := data.attrs.get("format_version")) not in range(
            self.oldest, self.version + 1
        ):
            raise InputError(
                f"{path}: this {self.kind} has format version {version}, and this release reads "
                f"versions {self.oldest} to {self.version}. Upgrade grl_ppl."
            )
        try:
            return restore(data)
        except LookupError, TypeError, ValueError:
            raise unusable from None
