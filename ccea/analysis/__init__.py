"""`Results`: the tables, figures and report of stored trials."""
