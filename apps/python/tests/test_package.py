"""What the wheel holds besides the code."""

from importlib.metadata import distribution
from importlib.resources import files


def test_it_has_the_licences_of_what_it_contains():
    package = distribution("halogrid")
    assert "Apache License" in package.read_text("licenses/LICENSE")
    others = package.read_text("licenses/THIRD-PARTY-LICENSES")
    for holder in ["The HDF Group", "Mark Adler", "University of Minnesota", "Bitstream"]:
        assert holder in others


def test_it_has_its_types():
    for name in ["py.typed", "_native.pyi"]:
        assert files("halogrid").joinpath(name).is_file()
