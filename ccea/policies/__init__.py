"""Policy forms, and the teams that are made of them."""
