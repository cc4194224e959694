"""Tables as people save them: text, workbooks, Parquet and DataFrames, all read into a `Sheet`."""
