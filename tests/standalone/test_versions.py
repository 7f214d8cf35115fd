import pytest

from tensorsmith.standalone import versions


@pytest.mark.parametrize(
    ("text", "version", "tag"),
    [
        ("v2.9.0-rc2", "2.9.0rc2", "v2.9.0-rc2"),
        ("2.14.1", "2.14.1", "v2.14.1"),
        ("2.10", "2.10", "v2.10.0"),
        ("2.0.0-Alpha0", "2.0.0a0", "v2.0.0-alpha0"),
        ("2.0.0b1", "2.0.0b1", "v2.0.0-beta1"),
        ("2.23.0-dev7", "2.23.0.dev7", "v2.23.0"),
    ],
)
def test_releases_parse_and_give_their_tag(text, version, tag):
    assert (versions.parse(text), versions.tag(text)) == (version, tag)


@pytest.mark.parametrize("text", ["", "master", "r2.14", "2.14.1.1", "1234567", "2.x", "2.14; rm"])
def test_other_text_is_no_release(text):
    with pytest.raises(ValueError, match="not a release"):
        versions.parse(text)


@pytest.mark.parametrize(
    ("spec", "inside", "outside"),
    [
        ("<=2.14", "2.14.1", "2.15.0rc0"),
        (">2.14", "2.15", "2.14.1"),
        (">=2.9,<2.15", "2.9.0rc2", "2.15.0"),
        ("3.1", "3.1.4", "3.10"),
        ("2.7|>=3.5", "2.7.18", "3.4"),
        ("6", "6.5.0- (@non-git)", "unknown"),
        (">=10,!=10.3", "10.1", "10.3"),
    ],
)
def test_a_range_compares_only_the_components_it_names(spec, inside, outside):
    assert versions.matches(inside, spec)
    assert not versions.matches(outside, spec)


def test_ranges_are_put_into_words():
    assert versions.describe("2.7|>=3.5,<=3.7") == "2.7 or 3.5 to 3.7"
    assert versions.describe(">=12.8") == "12.8 or later"
