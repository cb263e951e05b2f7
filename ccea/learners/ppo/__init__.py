"""Stable-Baselines3's PPO as a learner. `settings.py` imports the other modules, and that library, only for a run."""
