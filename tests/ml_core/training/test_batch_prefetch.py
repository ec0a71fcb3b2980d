import threading

import pytest

from ml_core.training.prefetch import prefetch_items


def test_prefetch_items_computes_each_item_once_and_ahead():
    computed = []
    is_last_computed = threading.Event()

    def compute_square(index):
        computed.append(index)
        if index == 5:
            is_last_computed.set()
        return index**2

    with prefetch_items(compute_square, item_count=6, depth=2) as get_square:
        assert get_square(3) == 9
        assert is_last_computed.wait(timeout=30)
        assert [get_square(4), get_square(5)] == [16, 25]

    assert computed == [3, 4, 5]


def test_prefetch_items_raises_error_when_its_item_is_requested():
    with prefetch_items(lambda index: 1 / (index - 1), item_count=3) as get_item:
        assert get_item(0) == -1
        with pytest.raises(ZeroDivisionError):
            get_item(1)
