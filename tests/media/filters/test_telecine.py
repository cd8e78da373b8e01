import itertools
from fractions import Fraction

import numpy as np
import pytest

from tests.media.filters.footage import (
    FILM,
    VIDEO,
    decoded,
    frame_of,
    interlaced,
    luma,
    on_a_dvd,
    pan,
    pulldown,
    shown,
    telecined,
    timed,
    woven,
)  # fmt: skip
from tests.support import psnr
from vstrt.media.filters.telecine import InverseTelecine

ORDERS = pytest.mark.parametrize("order", ["tff", "bff"])


def recovered(frames, order="auto", period=VIDEO):
    return list(InverseTelecine(period, Fraction(0), order)(frames))


def pictures(frames):
    return [luma(each.frame) for each in frames]


@ORDERS
@pytest.mark.parametrize("hold", [1, 2, 3])
def test_the_film_comes_back_exactly_and_held_drawings_keep_their_length(order, hold):
    film = [picture for picture in pan(24 // hold) for _ in range(hold)]
    result = recovered(timed(telecined(film, order), VIDEO))
    assert np.array_equal([it.frame.to_ndarray() for it in result], [frame_of(it).to_ndarray() for it in film])
    assert [(it.time, it.duration) for it in result] == [(number * FILM, FILM) for number in range(24)]


@ORDERS
def test_an_edit_at_any_place_in_the_pattern_costs_one_frame_at_most(order):
    film, pattern = pan(40), pulldown(40)
    for last, first in itertools.product(range(10, 15), range(25, 30)):
        edit = pattern[:last] + pattern[first:]
        whole = [number for number in range(40) if all(number in side for side in zip(*edit, strict=True))]
        result = pictures(recovered(timed(telecined(film, order, edit), VIDEO), order))
        numbers = [shown(picture, film)[0] for picture in result]
        assert abs(len(result) - len(edit) * 4 / 5) < 1
        assert numbers == sorted(numbers)
        assert len(set(whole) - set(numbers)) + len(numbers) - len(set(numbers)) <= 1, (last, first)
        for picture, number in zip(result, numbers, strict=True):
            assert np.array_equal(picture, film[number]) or psnr(picture, film[number], 255) > 32, (last, first)


@ORDERS
def test_real_footage_from_a_dvd(assets, order):
    film = [picture[40:200, 160:480] for picture in decoded(assets / "bikes.mp4", 48)]
    result = pictures(recovered(timed(on_a_dvd(telecined(film, order)), VIDEO)))
    assert [shown(picture, film) for picture in result] == [(number, number) for number in range(48)]


def test_fine_detail_that_scrolls_by_a_line_is_not_taken_for_combing():
    page = np.random.default_rng(0).integers(16, 235, (100, 96), np.uint8)
    film = [page[number : number + 64] for number in range(24)]
    assert np.array_equal(pictures(recovered(timed(telecined(film, "tff"), VIDEO))), film)


@ORDERS
def test_video_inside_a_film_is_deinterlaced(order):
    film, video = pan(16), pan(40, seed=1)
    source = telecined(film, order) + interlaced(video, order) + telecined(film, order)
    result = pictures(recovered(timed(source, VIDEO), order))
    assert np.array_equal(result[:16] + result[32:], film + film)
    assert min(psnr(picture, video[shown(picture, video)[0]], 255) for picture in result[16:32]) > 32


def test_film_that_is_already_whole_passes_between_telecined_parts():
    film = pan(48)
    source = timed(film[:16], FILM) + timed(telecined(film[16:32], "tff"), VIDEO, 16 * FILM)
    assert np.array_equal(pictures(recovered(source + timed(film[32:], FILM, 32 * FILM), period=FILM)), film)


def test_film_at_5994_loses_its_repeats():
    film = pan(16)
    source = [film[number] for pair in pulldown(16) for number in pair]
    assert np.array_equal(pictures(recovered(timed(source, VIDEO / 2), period=VIDEO / 2)), film)


def test_at_25_shifted_fields_are_matched_and_nothing_is_dropped():
    film, period = pan(21), Fraction(1, 25)
    result = recovered(timed([woven(*pair, "tff") for pair in itertools.pairwise(film)], period), period=period)
    assert np.array_equal(pictures(result)[1:], film[1:20])
    assert [each.time for each in result] == [number * period for number in range(20)]


def test_a_gap_is_filled_so_that_what_follows_stays_in_time():
    film = pan(40)
    source = timed(telecined(film, "tff"), VIDEO)
    result = recovered(source[:17] + source[30:])
    assert [each.time for each in result] == [number * FILM for number in range(40)]
    assert np.array_equal(pictures(result)[24:], film[24:])


def test_ten_bits_are_kept():
    source = [frame_of(it).reformat(format="yuv420p10le") for it in telecined(pan(8), "tff")]
    assert {each.frame.format.name for each in recovered(timed(source, VIDEO))} == {"yuv420p10le"}
    assert np.array_equal(pictures(recovered(timed(source, VIDEO))), pan(8))


def test_any_other_rate_becomes_four_fifths():
    result = recovered(timed(telecined(pan(8), "tff"), Fraction(4, 125)), period=Fraction(4, 125))
    assert np.array_equal(pictures(result), pan(8))
    assert {each.duration for each in result} == {Fraction(1, 25)}
