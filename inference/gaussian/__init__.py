"""The Gaussian core: linear-Gaussian steps along branches, in time linear in the number of tips."""
