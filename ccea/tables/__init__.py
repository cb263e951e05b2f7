"""Statistics of score tables, and export of tables to files. This package does not depend on campaigns."""
