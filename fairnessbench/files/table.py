from fairnessbench.tables.read import ReadOptions, find_column, find_value, read_table, refuse_markers

__all__ = ["ReadOptions", "find_column", "find_value", "read_table", "refuse_markers"]
