"""Plots of arrays and tables. Each function draws on the given axes or on new ones, and returns the figure."""
