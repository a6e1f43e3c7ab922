import gzip

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sklearn_hybrid import load_conll

CLEAN = 'He PRP B-NP\n# # O\n\n"café\xa0noir NN I-NP\n'
EXPECTED = [[("He", "PRP"), ("#", "#")], [('"café\xa0noir', "NN")]], [["B-NP", "O"], ["I-NP"]]


def load(folder, content, name="data.txt", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_conll(folder / name, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.replace(" ", "\t"),
        CLEAN.replace(" ", " \t  ").replace("\n", " \n"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN.replace("\n\n", "\n\t\t\n \n\n") + "\n\n",
        "-DOCSTART- -X- -X- O\n\n" + CLEAN.replace("\n\n", "\n-DOCSTART-\n"),
    ],
)
def test_the_way_a_file_is_saved_does_not_matter(tmp_path, text):
    assert load(tmp_path, text) == EXPECTED
    assert load(tmp_path, gzip.compress(text.encode()), "data.txt.gz") == EXPECTED


def test_options(tmp_path):
    assert load(tmp_path, CLEAN.encode("utf-16"), encoding="utf-16") == EXPECTED
    assert load(tmp_path, "New York\tB\n", separator="\t") == ([[("New York",)]], [["B"]])
    assert load(tmp_path, "B a b\n", label_column=0) == ([[("a", "b")]], [["B"]])
    assert load(tmp_path, "a\nb\n", label_column=None) == ([[("a",), ("b",)]], None)


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (CLEAN + "one two\n", "a.txt", "line 5: 2 column.*line 1 has 3"),
        ("a,B\n", "a.txt", "line 1: 1 column.*separator"),
        ("a\tB\nNew York\tB\n", "a.txt", "line 2.*separator"),
        ('"a"\t"B"\n', "a.txt", "line 1.*quotes"),
        ("\n \n", "a.txt", "no tokens"),
        (CLEAN.encode("latin-1"), "a.txt", "encoding"),
        (CLEAN.encode("utf-16"), "a.txt", "encoding"),
        ("a B\n".encode("utf-16-le"), "a.txt", "encoding"),
        (gzip.compress(b"a B\n", mtime=0), "a.txt", r"\.gz"),
        (gzip.compress(b"a B\n", mtime=0)[:-6], "a.gz", "gzip"),
        (CLEAN, "a.gz", "gzip"),
    ],
)
def test_a_bad_file_names_its_cause(tmp_path, content, name, message):
    with pytest.raises(ValueError, match=message):
        load(tmp_path, content, name)


PIECES = [b"a", b"#", b" ", b"\t", b"\n", b"\n", b"\r", b"-DOCSTART-", "\ufeff".encode(), b"\x0c"]


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    content=st.binary() | st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join),
    packing=st.sampled_from(["a.txt", "a.gz", "packed.gz"]),
    label_column=st.sampled_from([-1, 0, 1, 5, None, "1", True]),
    separator=st.sampled_from([None, None, "\t", " ", "a", "", 3]),
)
def test_any_bytes_give_sequences_or_a_clear_error(
    tmp_path, content, packing, label_column, separator
):
    content = gzip.compress(content) if packing == "packed.gz" else content
    try:
        X, y = load(tmp_path, content, packing, label_column=label_column, separator=separator)
    except (ValueError, TypeError) as error:
        assert any(word in str(error) for word in (packing, "label_column", "separator"))
    else:
        assert X and all(X)
        assert len({len(token) for sequence in X for token in sequence}) == 1
        assert y is None or list(map(len, X)) == list(map(len, y))
