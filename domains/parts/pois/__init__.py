"""Points of interest (POIs): the settings, layout and scoring rules shared by the domains that have them."""
