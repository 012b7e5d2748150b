"""One trait under OU whose optimum follows painted hypotheses, free shifts, or a mixture of them."""
