import pandas as pd

from receval_nb.report.tables import Cell, Table


def test_four_datasets_of_two_metrics_are_parted_so_that_none_is_cut_off():
    header = ["Model", *(f"{dataset}{metric}" for dataset in "abcd" for metric in "12")]
    groups = [("", 1), *((dataset, 2) for dataset in "abcd")]
    first, second = Table("main", "", header, [list(map(Cell, header))], pd.DataFrame(), groups=groups).pieces
    assert first.header == ["Model", "a1", "a2", "b1", "b2", "c1", "c2"]
    assert [cell.text for cell in second.rows[0]] == second.header == ["Model", "d1", "d2"]
    assert second.groups == [("", 1), ("d", 2)]
