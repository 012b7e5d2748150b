"""The Markov core: a transition matrix on each branch, and a vector of allowed states at each tip."""
