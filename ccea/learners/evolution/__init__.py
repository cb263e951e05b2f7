"""Cooperative coevolution: one population per agent, evaluated in teams."""
