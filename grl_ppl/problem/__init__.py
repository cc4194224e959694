"""Problems, and the files, arrays, environments and logs that they come from."""
