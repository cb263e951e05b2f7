"""Update rules, which compute the genomes of the next generation from the fitness of the current one."""
