"""What a fit implies: probabilities and marginal effects."""
