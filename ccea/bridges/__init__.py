"""Domains as PettingZoo and Gymnasium environments."""
