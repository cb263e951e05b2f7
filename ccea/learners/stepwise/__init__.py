"""Independent Q-learners, which learn from a reward for each step."""
