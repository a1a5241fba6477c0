import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from redjax.data import samples
from redjax.hiding.format import header, integrity, keys, layout, recognise
from redjax.hiding.format.profiles import FINE, PROFILES, ROBUST
from redjax.hiding.networks import linear_path

SIDES = st.integers(1, header.MAX_SIDE)
HEADERS = st.builds(
    header.Header,
    st.just(header.FORMAT_VERSION),
    st.integers(0, 1023),
    SIDES,
    SIDES,
    st.integers(0, 2),
    st.integers(0, 127),
    st.integers(0, 7),
)
SALTS = st.binary(min_size=keys.SALT_BYTES, max_size=keys.SALT_BYTES)
BLANK, SALT = header.Header(2, 0, 1, 1, 0, 0, 0), b"salted"


def digest(*parts):
    text = str([part.tolist() if isinstance(part, np.ndarray) else part for part in parts])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@given(HEADERS, st.sampled_from(PROFILES), SALTS, st.sampled_from([(16, 16), (34, 140)]))
def test_a_header_survives_noise_and_names_its_profile(sent, profile, salt, grid):
    chips = header.seal(profile, grid, sent, "", salt).chips
    received = chips + np.random.default_rng(0).normal(0, 0.5, chips.shape)
    envelope = header.unseal(received, profile, grid, "")
    assert envelope.header == sent
    np.testing.assert_array_equal(envelope.chips, chips)
    alike = [p for p in PROFILES if p.header == profile.header and p != profile]
    assert not any(header.unseal(received, other, grid, "") for other in alike)


def test_a_key_is_stretched_by_scrypt_and_each_salt_gives_another_shuffle():
    envelope = header.seal(FINE, (16, 16), BLANK, "é", SALT)
    cost = {"n": 2**17, "r": 8, "p": 1, "maxmem": 2**28, "dklen": 32}
    assert envelope.key == hashlib.scrypt("é".encode(), salt=b"redjax 2salted", **cost).hex()
    assert header.unseal(envelope.chips, FINE, (16, 16), "") is None
    first, second = (
        layout.lay_out(FINE, (32, 32), (32, 32), keys.derive("é", salt)).source
        for salt in (SALT, b"pepper")
    )
    assert np.mean(first == second) < 0.01


def test_a_newer_format_says_so():
    chips = header.seal(FINE, (16, 16), BLANK._replace(version=3), "", SALT).chips
    with pytest.raises(ValueError, match="format 3: upgrade"):
        header.unseal(chips, FINE, (16, 16), "")


@given(st.sampled_from([FINE, ROBUST]), st.integers(1, 17), st.integers(1, 19))
def test_a_layout_sends_each_value_at_unit_power_and_copies_into_every_quadrant(
    profile, rows, columns
):
    source, weight, copies = layout.lay_out(profile, (16, 18), (rows, columns), "key")
    power = np.bincount(source.ravel(), (weight.ravel() / 2) ** 2)
    assert set(power) <= {0, 1}
    assert power[0] == 1
    assert sorted(copies.ravel()) == np.flatnonzero(np.abs(weight) == 1).tolist()
    assert (source.ravel()[copies] == source.ravel()[copies[:, :1]]).all()
    places = copies // len(profile.slots)
    assert (np.sort(places // 18 // 8 * 2 + places % 18 // 9) == range(4)).all()


def test_each_quadrant_of_dra_paper_holds_every_second_block_of_the_coarse_kinds():
    source, weight, _ = linear_path.lay_out(FINE, (16, 16), (16, 16), "key", 3)
    assert len(np.unique(source[weight != 0])) == 256 * len(FINE.slots)
    block, value = np.divmod(source, linear_path.VALUES)
    places = np.arange(256)[:, None]
    wanted = np.broadcast_to(places // 128 * 2 + places % 16 // 8, source.shape)
    np.testing.assert_array_equal(
        (block // 16 % 2 * 2 + block % 2)[value >= 180], wanted[value >= 180]
    )


@pytest.mark.parametrize(("profile", "wanted"), [(FINE, "2ea0c3e05a33"), (ROBUST, "bdf55dc6f112")])
def test_the_layouts_of_format_1_never_change(profile, wanted):
    source, weight, _ = layout.lay_out(profile, (18, 22), (17, 21), "é")
    places = header.places(profile, (18, 22), "é", parts=1)[0]
    assert digest(profile.header, profile.slots, source, weight, places) == wanted


def test_the_layouts_of_format_2_never_change():
    parts = []
    for profile in PROFILES:
        envelope = header.seal(profile, (18, 22), BLANK, "", SALT)
        parts += [profile.modes, profile.periods, profile.amplitude, envelope.chips]
        for lay_out in (layout.lay_out, linear_path.lay_out) if profile.slots else ():
            parts += lay_out(profile, (18, 22), (16, 22), envelope.key, profile.channels)
    assert digest(*parts) == "b34ba4d92383"


def test_copies_agree_under_noise_and_not_once_they_are_overwritten():
    random, plan = np.random.default_rng(0), layout.lay_out(FINE, (32, 32), (32, 32), "key")
    sent = random.normal(0, 4, 1024 * 192)[plan.source] * plan.weight / 2
    noise, lost = random.normal(0, 5, sent.shape), np.zeros(1024)
    assert integrity.copies_agree(sent + noise, lost, plan)
    assert not integrity.copies_agree(noise, lost, plan)


def test_a_second_header_is_told_from_noise():
    first, second = (header.seal(FINE, (32, 32), BLANK, "", s).chips for s in (SALT, b"pepper"))
    assert integrity.header_overwritten(np.where(second, second, first), first)
    for sigma in (0.1, 1, 3):
        noisy = first + np.random.default_rng(0).normal(0, sigma, first.shape)
        assert not integrity.header_overwritten(noisy, first)


def test_ordinary_pictures_are_not_taken_for_containers():
    photo = samples.picture("astronaut.png", colour=True)
    noise = np.random.default_rng(0).integers(0, 4096, (130, 200, 3), np.uint16)
    for pixels in photo, photo[..., :1], noise, noise[..., :1], np.zeros_like(photo):
        assert not recognise.may_hold_secret(pixels, "key")
