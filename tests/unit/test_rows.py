"""Rows on their way from a message into the file."""

import pytest
import rig
from hypothesis import given
from hypothesis import strategies as st

from hiptrace.agent import wire
from hiptrace.collector.rows import BadMessageError, unpack_rows
from hiptrace.model.schema import COLUMNS, Table
from hiptrace.store.writer import RunWriter

OPERAND = (1, 2, 0, "arg0", 0, None, 0, 1 << 40, None, -1, bytes(16), None, b"", 7)
# The repeats reach every size of length that MessagePack has.
REPEATS = st.sampled_from([1, 40, 300, 70_000])
OF_TYPE = {
    int: st.integers(-(1 << 63), (1 << 63) - 1),
    str: st.builds(str.__mul__, st.text(max_size=2), REPEATS),
    bytes: st.builds(bytes.__mul__, st.binary(max_size=2), REPEATS),
}


def rows_of(table):
    others = (
        OF_TYPE[each.type] | (st.none() if each.nullable else st.nothing()) for each in COLUMNS[table][1:]
    )
    return st.tuples(st.just(table), st.tuples(st.just(1), *others))


@given(st.lists(st.one_of(map(rows_of, (Table.SITES, Table.OPS, Table.OPERANDS))), max_size=6))
def test_each_table_gets_its_own_values_in_order(rows):
    expected = {}
    for table, row in rows:
        expected.setdefault(table, []).extend(row)
    tables = unpack_rows([wire.pack_rows(rows)], 1)
    nan_as_none = {
        table: [None if type(v) is float else v for v in values] for table, values in tables.items()
    }
    assert nan_as_none == expected


def test_nil_is_stored_as_null_in_a_batch_and_after_it(tmp_path):
    rows = [(1, op, *OPERAND[2:]) for op in range(100)]
    run = RunWriter(tmp_path / "run.hiptrace")
    stream = wire.pack_rows((Table.OPERANDS, row) for row in rows)
    run.add_values(Table.OPERANDS, unpack_rows([stream], 1)[Table.OPERANDS])
    run.close()
    assert rig.execute(run.path, "SELECT * FROM operands") == rows


def test_a_row_that_is_cut_anywhere_is_refused():
    stream = wire.pack_rows([(Table.OPERANDS, OPERAND)])
    for cut in range(1, len(stream)):
        with pytest.raises(BadMessageError, match="middle of a row"):
            unpack_rows([stream, stream[:cut]], 1)


@pytest.mark.parametrize(
    ("position", "value"),
    [
        (1, None),
        (1, 1.0),
        (1, True),
        (1, "1"),
        (3, b"arg0"),
        (5, float("nan")),
        (10, "x"),
        (13, [7]),
        (13, {}),
    ],
)
def test_a_value_of_another_type_is_refused(position, value):
    row = (*OPERAND[:position], value, *OPERAND[position + 1 :])
    with pytest.raises(BadMessageError, match=f"table {Table.OPERANDS:d} has a value of the wrong type"):
        unpack_rows([wire.pack_rows([(Table.OPERANDS, row)])], 1)


@pytest.mark.parametrize(
    ("table", "row"),
    [(Table.OPERANDS, OPERAND[:-1]), (Table.OPERANDS, 14), (Table.RUN, (1, "{}")), (127, ()), (-1, OPERAND)],
)
def test_a_row_of_another_shape_or_table_is_refused(table, row):
    with pytest.raises(BadMessageError, match="malformed"):
        unpack_rows([wire.pack_rows([(table, row)])], 1)


def test_a_row_of_another_process_is_refused():
    rows = [(Table.OPERANDS, (process, *OPERAND[1:])) for process in (1, 2, 1)]
    with pytest.raises(BadMessageError, match="another process"):
        unpack_rows([wire.pack_rows(rows)], 1)
