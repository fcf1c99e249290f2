import numpy as np
import pytest
import windowstats


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_the_statistics(dtype):
    values = np.array([1, 2, 3, 6], dtype)
    assert windowstats.moving_mean(values, 2).tolist() == [1.5, 2.5, 4.5]
    assert windowstats.moving_max(values[::-1], 2).tolist() == [6, 3, 2]
