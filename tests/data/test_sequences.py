"""Files of sequences, as people save them."""

import gzip

import pytest
import torch

from fmrun.data.alphabet import as_texts
from fmrun.data.sequences import read_sequences
from fmrun.errors import UserError


@pytest.fixture
def read(tmp_path):
    def reading(content, name="lines.txt", longest=None):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sequences(str(tmp_path / name), 0.1, longest, announce=True)

    return reading


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffcafé\r\n\r\n a 😀 \r\n",
        "cafe\u0301\ra 😀",
        "café\na 😀\n".encode("utf-16"),
        "text\tlabel\ncafé\tx\na 😀\ty",
    ],
)
def test_lines_come_back_from_model_space(read, content):
    data = read(content)
    assert as_texts(data.codec.decode(data.codec.encode(torch.from_numpy(data.x))).numpy()) == ["café", "a 😀"]


def test_fasta_records_are_joined(read):
    assert as_texts(read(">one\tx\nACGT\nac\n\n>two\nGG\n").x) == ["ACGTAC", "GG"]


def test_classes_follow_a_tab_and_names_are_left_out(read):
    data = read("CCO\tsafe\nC#N\ttoxic\nO\tsafe")
    assert (data.classes, data.labels.tolist()) == (("safe", "toxic"), [0, 1, 0])
    assert read("".join(f"{'C' * i}\tZINC{i}\n" for i in range(1, 30))).labels is None


def test_an_outlier_is_pointed_out_and_can_be_left_out(read, capsys):
    content = "ab\nabc\n" * 99 + "a" * 90
    assert read(content).x.shape == (199, 90) and "dataset.longest=3" in capsys.readouterr().err
    assert read(content, longest=3).x.shape == (198, 3) and "Left out 1 " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("\n \n", "no sequences"),
        ("ab\nab", "nothing to learn"),
        ("ab\ncafé".encode("latin-1"), "Line 2 .* UTF-8"),
        (gzip.compress(b"ab\ncd", mtime=0), "Unpack"),
        ("ab\tx\ncd", "'cd'"),
        ("".join(f"{i % 2}\t{i}a\n" for i in range(30)), "come first"),
        (">one\n>two\nAC", "no sequence under"),
        ("ab\n" + "a" * 5000, "5,000 characters.*dataset.longest=2"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_files_are_refused(read, content, words):
    with pytest.raises(UserError, match=words):
        read(content)
