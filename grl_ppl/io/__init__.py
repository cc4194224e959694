"""Reading and writing: problem files, arrays, Gymnasium, tables, logs and saved files."""
