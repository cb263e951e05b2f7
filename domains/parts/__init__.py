"""Components that several domains share: robots, POIs, neighbour search, plans and drawing."""
