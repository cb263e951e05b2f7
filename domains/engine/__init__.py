"""The domain-independent engine: the rollout driver, its buffers, measurements of trajectories and random streams."""
