"""The multinomial and cumulative-link likelihoods, behind one interface."""
