"""Simulating teams: bulk evaluation, single episodes, and the counterfactuals that shaping methods query."""
