import pytest

from fabricops.system.files import decode

TEXT = "leaf1:1,gpu1:rail0,Müller \N{EN DASH} “rack” ±3 °C\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_text_reads_the_same_however_it_was_saved(encoding, newline):
    assert decode(TEXT.replace("\n", newline).encode(encoding)) == TEXT


@pytest.mark.parametrize("data", [b"leaf1\x81", "leaf1!".encode("utf-16")[:-1]])
def test_damage_spoils_one_character_alone(data):
    assert decode(data) == "leaf1\N{REPLACEMENT CHARACTER}"


def test_an_empty_file_is_empty_text():
    assert decode(b"") == ""
