"""Views of arrays whose PEs are on a cluster's engines."""

# ruff: noqa: F401

from tests.behaviour.test_pictures import (
    route,
    test_one_element_in_a_million_is_on_the_scale_and_in_the_caption,
    test_pes_with_the_same_extremes_can_still_differ,
)
