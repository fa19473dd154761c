"""From a data file of any kind to a frame of columns, indexed by line. Libraries do the parsing."""

import csv
import importlib.util
import io
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend.memory import require_room
from ..checks import as_array
from ..data.frames import index_times
from ..errors import DataError
from . import text

if TYPE_CHECKING:
    import pandas as pd

_MINOR = 10  # a sheet or an array this many times shorter than another holds notes or settings
# Short names say too little to tell more encodings apart, so the others are read by --encoding.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MATLAB_NUMBERS = re.compile(rb"double|single|logical|u?int\d+")


def read_frame(
    content: bytes, columns: Sequence[str] | None, sheet: str | None, dialect: text.Dialect
) -> "pd.DataFrame":
    """The kind of file is told from its content, since standard input has no name."""
    import pandas as pd

    file, kind = io.BytesIO(content), "text table"
    try:
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            kind = "spreadsheet or .npz file"
            members = zipfile.ZipFile(file).infolist() if content.startswith(b"PK") else []
            require_size(sum(member.file_size for member in members))
            file.seek(0)
            if not members or not all(member.filename.endswith(".npy") for member in members):
                return _workbook(file, sheet, dialect)
            frame = _variables(_archive(file), columns)
        elif content.startswith(np.lib.format.MAGIC_PREFIX):
            kind = ".npy file"
            frame = _variables({"": np.load(file, allow_pickle=False)}, None)
        elif content.startswith(b"MATLAB ") and content[126:128] in (b"IM", b"MI"):
            kind = ".mat file"
            frame = _variables(_matlab(file, content.startswith(b"MATLAB 7.3")), columns)
        elif content.startswith(b"PAR1"):
            kind = "Parquet file"
            _require("pyarrow", "Parquet")
            frame = from_pandas(pd.read_parquet(file))
        else:
            frame = text.parse(_decoded(content, dialect.encoding), dialect)
    except DataError, MemoryError:
        raise
    except Exception as error:  # each library has its own errors for a damaged file
        raise DataError(f"This {kind} cannot be read: {error}") from error
    if sheet is not None:
        raise DataError(f"This is no spreadsheet, so it has no sheet {sheet!r}.")
    return frame


def require_size(size: int) -> None:
    require_room(6 * size, np.uint8, "Reading this file", "Cut it into pieces for fit_pieces")


def _decoded(content: bytes, encoding: str | None) -> str:
    import charset_normalizer

    if encoding is not None:
        return content.decode(encoding)
    if (decoded := charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS).best()) is None:
        raise DataError(
            "This is no spreadsheet, .npy, .npz, .mat or Parquet file, nor text in a usual "
            "encoding. If it is text, give its --encoding."
        )
    return str(decoded)


def _archive(file: io.BytesIO) -> dict[str, np.ndarray]:
    """The plain arrays. Others, such as a dict of settings, would need pickle, which runs code."""
    archive, arrays = np.load(file, allow_pickle=False), {}
    for name in archive:
        try:
            arrays[name] = archive[name]
        except ValueError as error:
            if "pickle" not in str(error):
                raise
    if not arrays:
        raise DataError("It holds only pickled objects, which are not opened. Save plain arrays.")
    return arrays


def _require(package: str, kind: str) -> None:
    if importlib.util.find_spec(package) is None:
        raise DataError(f'Reading {kind} files needs {package}: pip install "jaxesn[files]".')


def from_pandas(data: "pd.DataFrame | pd.Series") -> "pd.DataFrame":
    """With its index as the first columns, and plain NumPy types."""
    import pandas as pd

    frame = pd.DataFrame(data)
    frame = frame.set_axis([name if isinstance(name, str) else "" for name in frame], axis=1)
    index, times = frame.index, index_times(frame.index)
    levels = [index.get_level_values(level) for level in range(index.nlevels)]
    if times is not None:
        levels[-1] = pd.Index(times)
    elif index.nlevels == 1 and index.name is None:  # mere row numbers
        levels = []
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    for level in reversed(levels):
        frame.insert(0, str(level.name or ""), level, allow_duplicates=True)
    for k, dtype in enumerate(frame.dtypes):
        column = frame.iloc[:, k]
        if dtype.kind == "m":
            frame.isetitem(k, column.dt.total_seconds())
        elif dtype.kind in "biuf":
            frame.isetitem(k, column.to_numpy(float, na_value=np.nan))
        elif pd.api.types.infer_dtype(column) in ("decimal", "floating", "integer"):
            frame.isetitem(k, column.astype(float))
    return frame


def _workbook(file: io.BytesIO, wanted: str | None, dialect: text.Dialect) -> "pd.DataFrame":
    """Each sheet is written out as text, so that its table is found by the same rules."""
    from python_calamine import CalamineWorkbook

    book, frames, errors = CalamineWorkbook.from_filelike(file), {}, []
    names = [n for n in book.sheet_names if wanted is None or n.casefold() == wanted.casefold()]
    if not names:
        raise DataError(
            f"There is no sheet {wanted!r}. The sheets are {', '.join(book.sheet_names)}."
        )
    sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
    most = max(sheet.height for sheet in sheets.values())
    for name, sheet in sheets.items():
        if sheet.height * _MINOR > most:
            rows = sheet.to_python(skip_empty_area=False)
            csv.writer(lines := io.StringIO(), delimiter="\t").writerows(map(_cells, rows))
            try:
                frames[name] = text.parse(lines.getvalue(), dialect, "\t")
            except DataError as error:
                errors.append((-sheet.height, f"Sheet {name}: {error}"))
    if not frames or (errors and -min(errors)[0] == most > max(sheets[n].height for n in frames)):
        raise DataError(min(errors, default=(0, "The spreadsheet is empty."))[1])
    if len(frames) > 1:
        raise DataError(f"The sheets {', '.join(frames)} each hold a table. Name one with --sheet.")
    return frames.popitem()[1]


def _cells(row: list[Any]) -> Iterator[Any]:
    for cell in row:
        if isinstance(cell, str):
            cell = " ".join(cell.split())
        elif hasattr(cell, "total_seconds"):
            cell = cell.total_seconds()
        elif isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
            cell = int(cell)
        yield cell


def _matlab(file: io.BytesIO, hdf5: bool) -> Mapping[str, Any]:
    if not hdf5:
        from scipy.io import loadmat

        variables = loadmat(file, simplify_cells=True)
        return {name: value for name, value in variables.items() if not name.startswith("__")}
    _require("h5py", "MATLAB 7.3")
    import h5py

    found = {}

    def visit(name: str, node: Any) -> None:
        # A table or a date is stored as a few whole numbers that point into hidden groups.
        numeric = _MATLAB_NUMBERS.fullmatch(np.bytes_(node.attrs.get("MATLAB_class", "double")))
        plain = not {"MATLAB_object_decode", "MATLAB_empty"} & set(node.attrs)
        if isinstance(node, h5py.Dataset) and numeric and plain and "#" not in name:
            require_size(node.nbytes)
            found[name.replace("/", ".")] = np.asarray(node).T

    with h5py.File(file) as tree:
        tree.visititems(visit)
    return found


def _arrays(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, np.ndarray]]:
    """The vectors and matrices among named values, and among the fields of structures."""
    for name, value in variables.items():
        if type(value).__name__ in ("MatlabOpaque", "MatlabFunction"):
            continue  # a table, a date or a handle, of which only pointers can be seen
        if fields := getattr(getattr(value, "dtype", None), "names", None):
            value = {field: value[field] for field in fields}
        if isinstance(value, Mapping):
            yield from _arrays(value, f"{prefix}{name}." if name else prefix)
        elif isinstance(value, np.ndarray) and value.size > 1 and value.dtype.kind in "biufcmMU":
            yield prefix + name, value.squeeze()


def _variables(variables: Mapping[str, Any], columns: Sequence[str] | None) -> "pd.DataFrame":
    """The arrays of one length side by side. Column k of a matrix X is named X[k]."""
    import pandas as pd

    arrays = dict(_arrays(variables))
    if not arrays:
        raise DataError("There is no array of numbers. Save a MATLAB table with writetable.")
    wanted = {name.strip().casefold().split("[")[0] for name in columns or ()}
    named = {name: x for name, x in arrays.items() if name.casefold() in wanted}
    length = max(max(x.shape) for x in (named or arrays).values())
    fitting = {name: x for name, x in arrays.items() if length in x.shape}
    rivals = [n for n, x in arrays.items() if n not in fitting and max(x.shape) * _MINOR > length]
    if any(name in named or not named for name in rivals):
        shapes = ", ".join(f"{name} {arrays[name].shape}" for name in (*fitting, *rivals))
        raise DataError(f"The arrays differ in length: {shapes}. Choose among them with --columns.")
    timed, parts = any(x.ndim == 1 for x in fitting.values()), []
    for name, x in fitting.items():
        if x.ndim > 2 or (len(x) != length and not timed):
            cure = "Transpose it" if x.ndim == 2 else "Reshape it"
            raise DataError(f"The array {name} must be (time, channels), not {x.shape}. {cure}.")
        x = x if x.dtype.kind in "mMU" else as_array(x, f"The array {name}")
        part = pd.DataFrame(x if len(x) == length else x.T)
        labels = [name] if x.ndim == 1 else [f"{name}[{k + 1}]" for k in part]
        parts.append(
            part.set_axis(labels if named or len(arrays) > 1 else [""] * len(labels), axis=1)
        )
    return from_pandas(pd.concat(parts, axis=1))
