"""Planning trials, and running them on local processes or on a cluster."""
