"""A small table gives the same rows of text however it was saved."""

import gzip

import pandas as pd
import pytest
from saved import saver

from crowdveil import InputError
from crowdveil.model.small_tables import table_rows

ROWS = [["zone", "count"], ["a b", "3"], ["é", "4"]]


def test_the_same_rows(tmp_path):
    frame, save = pd.DataFrame({"zone": ["a b", "é"], "count": [3, 4]}), saver(tmp_path)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False)
    save("\ufeffzone;count;\r\n\r\na b; 3\r\né;4", "a.csv")
    save(gzip.compress(' zone  count\n"a b"   3\né\t4\n'.encode()), "a.txt.gz")
    assert list(map(table_rows, tmp_path.iterdir())) == [ROWS] * 4


@pytest.mark.parametrize(
    ("content", "cause"), [(b"\xe9,1", "--encoding"), ('"a,1\nb,2', "damaged")]
)
def test_refusals(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        table_rows(saver(tmp_path)(content))
