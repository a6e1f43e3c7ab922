"""Files with one token a line and a blank line between sequences."""

import gzip
import os
import zlib
from numbers import Integral
from typing import Any


def _read_lines(path: str, encoding: str) -> list[str]:
    opener: Any = gzip.open if path.lower().endswith(".gz") else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            text = file.read()
    except UnicodeError as error:
        raise ValueError(
            f"{path} is not {encoding} text ({error}). Pass its `encoding`, "
            "or end its name in .gz if it is compressed."
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"{path} is not a sound gzip file: {error}.") from None
    if "\0" in text:
        raise ValueError(f"{path} holds null characters. If it is UTF-16, pass its `encoding`.")
    return text.split("\n")


def _check_first_line(fields: list[str], label_column: int | None, place: str) -> None:
    n_columns = len(fields)
    if label_column is not None and (n_columns < 2 or not -n_columns <= label_column < n_columns):
        raise ValueError(
            f"{place}: {n_columns} column(s), too few for a token and label_column={label_column}. "
            "Check `separator`, or pass label_column=None."
        )
    if n_columns > 1 and all(len(field) > 2 and field[0] == field[-1] == '"' for field in fields):
        raise ValueError(
            f"{place}: every column is in quotes, as in CSV. In this format a quote is part of a "
            "token, so save the file without quoting."
        )


def load_conll(
    path: str | os.PathLike[str],
    *,
    label_column: int | None = -1,
    separator: str | None = None,
    encoding: str = "utf-8-sig",
) -> tuple[list[list[tuple[str, ...]]], list[list[str]] | None]:
    """Read a file in the CoNLL column format.

    Blank lines and ``-DOCSTART-`` lines end a sequence. There are no comments: "#" is a token.

    Parameters
    ----------
    path : str or path
        A text file, compressed with gzip if the name ends in ".gz".
    label_column : int or None, default=-1
        The column with the labels, or None if there is none.
    separator : str, optional
        What stands between columns. By default any run of spaces and tabs; pass ``"\\t"`` if
        tokens contain spaces.
    encoding : str, default="utf-8-sig"
        The default reads UTF-8, with or without a byte-order mark.

    Returns
    -------
    X : list of lists of tuples
        For each token, its columns other than the label.
    y : list of lists of str, or None
        The labels.
    """
    path = os.fspath(path)
    if label_column is not None and not isinstance(label_column, Integral):
        raise TypeError(f"label_column must be an integer or None, not {label_column!r}.")
    if separator is not None and not (isinstance(separator, str) and separator):
        raise ValueError(f"separator must be a non-empty string or None, not {separator!r}.")
    X: list[list[tuple[str, ...]]] = []
    y: list[list[str]] = []
    n_columns = first_line = 0
    inside = False
    for number, line in enumerate(_read_lines(path, encoding), 1):
        # Not str.split(): a no-break space may be a token, or part of one.
        if separator is None:
            fields = [field for field in line.replace("\t", " ").split(" ") if field]
        else:
            fields = [field.strip(" ") for field in line.split(separator)]
        if not any(fields) or line.isspace() or fields[0] == "-DOCSTART-":
            inside = False
            continue
        if not first_line:
            n_columns, first_line = len(fields), number
            _check_first_line(fields, label_column, f"{path}, line {number}")
        if len(fields) != n_columns:
            raise ValueError(
                f"{path}, line {number}: {len(fields)} column(s), but line {first_line} has "
                f"{n_columns}: {line[:80]!r}. Titles and comments are not allowed; if columns "
                'contain spaces or are empty, pass separator="\\t".'
            )
        if not inside:
            X.append([])
            y.append([])
            inside = True
        if label_column is not None:
            y[-1].append(fields.pop(label_column))
        X[-1].append(tuple(fields))
    if not X:
        raise ValueError(f"{path} holds no tokens.")
    return X, None if label_column is None else y
