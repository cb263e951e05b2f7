"""Training algorithms, and the base classes `Learner` and `Trial` that they implement."""
